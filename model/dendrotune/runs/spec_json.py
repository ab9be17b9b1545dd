"""Job specs as JSON text."""

import json
from typing import Any

from pydantic import TypeAdapter, ValidationError

from dendrotune.errors import InputError
from dendrotune.experiment.fields import input_error
from dendrotune.runs import specs
from dendrotune.runs.specs import JobSpec
from dendrotune.runs.study.spec import StudySpec

KINDS: dict[str, type[JobSpec[Any]]] = {
    "search": specs.SearchSpec,
    "resume": specs.ResumeSpec,
    "sweep": specs.SweepSpec,
    "record": specs.RecordSpec,
    "measure": specs.MeasureSpec,
    "variation": specs.VariationSpec,
    "validation": specs.ValidationSpec,
    "study": StudySpec,
    "connection": specs.ConnectionSpec,
    "cross-check": specs.CrossCheckSpec,
}
_NAMES = {kind: name for name, kind in KINDS.items()}


def spec_json(spec: JobSpec[Any]) -> str:
    fields = TypeAdapter(type(spec)).dump_python(spec, mode="json")
    return json.dumps({"kind": _NAMES[type(spec)], **fields})


def parse_spec(text: str) -> JobSpec[Any]:
    try:
        fields = json.loads(text)
        kind = KINDS[fields["kind"]]
    except (ValueError, TypeError, KeyError):
        raise InputError(
            f"a job is a JSON object whose kind is one of {', '.join(KINDS)}"
        ) from None
    try:
        return TypeAdapter(kind).validate_python(fields)
    except ValidationError as error:
        raise input_error(error) from None
