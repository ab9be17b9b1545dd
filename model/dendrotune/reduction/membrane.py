"""The passive properties that a reconstruction does not hold."""

from dendrotune.experiment.fields import Root, setting


class Membrane(Root):
    rm: float = setting(
        20_000.0,
        "Membrane resistance",
        "Rm: the specific membrane resistance.",
        unit="Ω cm²",
        ge=100,
        le=1e6,
    )
    cm: float = setting(
        1.0, "Capacitance", "Cm: the specific membrane capacitance.", unit="µF/cm²", ge=0.1, le=20
    )
    ra: float = setting(
        150.0,
        "Axial resistivity",
        "Ra: the resistivity of the cytoplasm.",
        unit="Ω cm",
        ge=10,
        le=5000,
    )
    tau_syn: float = setting(
        3.0, "Synaptic decay", "The decay of the input current.", unit="ms", ge=0.1, le=200
    )

    @property
    def time_constant(self) -> float:
        """The membrane's time constant in ms."""
        return self.rm * self.cm / 1000
