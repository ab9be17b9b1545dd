"""Why a measurement failed or a circuit is bad, as data. Files hold the kinds by their names."""

from typing import Literal, NamedTuple

import msgspec

FailureKind = Literal["clipped", "nan", "exception"]
WORDS: dict[FailureKind, str] = {
    "clipped": "the EPSP is clipped by the ADC; lower the weight or the number of sources",
    "nan": "the reading was NaN",
}


class Failure(NamedTuple):
    """Why a measurement gave no values."""

    kind: FailureKind
    message: str = ""
    """That of an exception. It is only ever shown."""

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        return cls("exception", " ".join(f"{type(error).__name__}: {error}".split())[:400])

    @property
    def is_bad_reading(self) -> bool:
        """Whether the neuron may be the cause, and not the back end."""
        return self.kind != "exception"

    def __str__(self) -> str:
        return WORDS.get(self.kind, self.message)


CLIPPED, NOT_A_NUMBER = Failure("clipped"), Failure("nan")


class CircuitFault(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is wrong with a circuit. Only version 1 called a DAC odd."""

    kind: Literal["dead", "reversed", "jumping", "odd", "no-epsp", "unreadable", "other"]
    dac: str = ""
    """The kind of parameter whose DAC is at fault, if one is."""
    message: str = ""
    """Why it is unreadable, or what a file says of another fault. It is only ever shown."""

    def __str__(self) -> str:
        if self.dac:
            return f"its {self.dac} DAC is {self.kind}"
        if self.kind == "unreadable":
            return f"the neuron from here on cannot be read ({self.message})"
        return "it shows no EPSP" if self.kind == "no-epsp" else self.message
