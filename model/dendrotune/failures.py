"""Why a measurement failed, as data. Files hold the kinds, so those must not be renamed."""

from typing import Literal, NamedTuple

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
