"""How a field is declared once for forms, help and schemas, and how its errors are worded."""

import difflib
from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from dendrotune.errors import InputError
from dendrotune.limits import DAC_MAX

Dac = Annotated[int, Field(ge=0, le=DAC_MAX)]
SignedDac = Annotated[int, Field(ge=-DAC_MAX, le=DAC_MAX)]
"""Only the adaptation of a neuron that fires can be below zero."""


def setting(
    default: Any,
    title: str,
    description: str,
    *,
    unit: str = "",
    strategies: tuple[str, ...] = (),
    **bounds: Any,
) -> Any:
    """Declares a field with what forms and help show of it.

    `strategies` lists those that read the field; empty means all.
    """
    extra: dict[str, Any] = {"unit": unit, "strategies": list(strategies)}
    extra = {key: value for key, value in extra.items() if value}
    return Field(default, title=title, description=description, json_schema_extra=extra, **bounds)


def one_of(known: Collection[str], typed: str) -> str:
    """The name in a registry that was meant, in any letter case."""
    if (name := typed.strip().lower()) not in known:
        raise InputError(f"must be one of {', '.join(known)}, not {typed!r:.40}")
    return name


class Section(BaseModel):
    """A frozen table of an experiment, which forgives letter case and explains unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    file_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that the reader of a TOML file resolves, and that are not stored."""

    @model_validator(mode="before")
    @classmethod
    def _read_as_typed(cls, data: Any) -> Any:
        """Brings keys and choices to lower case, and refuses unknown keys."""
        if not isinstance(data, dict):
            return data
        known = {}
        for typed, value in data.items():
            key = str(typed).lower()
            if table := cls.added_tables().get(key):
                known[key] = table.parse_under(key, value)
                continue
            if key not in cls.model_fields:
                raise InputError(cls._why_unknown(key), str(typed))
            if key in known:
                raise InputError("is given twice", key)
            annotation = cls.model_fields[key].annotation
            if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
                raise InputError("cannot be true or false", key)
            is_choice = get_origin(annotation) is Literal and isinstance(value, str)
            known[key] = value.strip().lower() if is_choice else value
        return known

    @classmethod
    def added_tables(cls) -> Mapping[str, type["Section"]]:
        """Tables under this one that are declared elsewhere."""
        return {}

    @classmethod
    def parse_under(cls, key: str, data: object) -> Self | None:
        """As `parse`, for a table at `key`, which then begins the field of an error."""
        try:
            return None if data is None else cls.parse(data)
        except InputError as error:
            raise InputError(error.reason, ".".join(filter(None, [key, error.field]))) from None

    @classmethod
    def _why_unknown(cls, key: str) -> str:
        if key in cls.file_keys:
            return "is read only from an experiment's TOML file"
        keys = [*cls.model_fields, *cls.file_keys, *cls.added_tables()]
        for name, field in cls.model_fields.items():
            section: Any = field.annotation
            is_section = isinstance(section, type) and issubclass(section, Section)
            if is_section and key in (*section.model_fields, *section.file_keys):
                return f"belongs under [{name}]"
        if close := difflib.get_close_matches(key, keys, n=1):
            return f"unknown key; did you mean '{close[0]}'?"
        return f"unknown key; the keys here are {', '.join(keys)}"

    @classmethod
    def choices(cls, key: str) -> tuple[str, ...]:
        """The values that a field can take, if there is a fixed set of them."""
        annotation = cls.model_fields[key].annotation
        return get_args(annotation) if get_origin(annotation) is Literal else ()

    @classmethod
    def parse(cls, data: object) -> Self:
        """Validates the data, raising an InputError that names the field."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise input_error(error) from None


class Root(Section):
    """A section that scripts construct themselves, and that then raises an InputError too."""

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise input_error(error) from None


def input_error(error: ValidationError) -> InputError:
    """The first of pydantic's errors, in our words and with its dotted key."""
    first = error.errors()[0]
    path = [part for part in first["loc"] if isinstance(part, str) and part.isidentifier()]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return InputError(cause.reason, ".".join(filter(None, [*path, cause.field])))
    reason = first["msg"].replace("Input should", "must").replace("valid tuple", "list in brackets")
    if isinstance(first["input"], str | int | float):
        reason += f", not {first['input']!r:.40}"
    return InputError(reason, ".".join(path))
