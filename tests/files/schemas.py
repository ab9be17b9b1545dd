"""python -m tests.files.schemas writes the published JSON schemas anew, from the models."""

import json
from importlib.resources import files

import msgspec

from dendrotune import Experiment
from dendrotune.experiment import Target
from dendrotune.registry import OBJECTIVES, STRATEGIES, VALUE_KINDS
from dendrotune.storage.chip_model import StoredModel
from dendrotune.storage.neurons import Summary
from dendrotune.storage.reductions import CellKeys
from dendrotune.storage.solution import Solution
from dendrotune.targets.recordings.choices import Choices

FOLDER = files("dendrotune_resources") / "schemas"
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
TEXTS = {"type": ["string", "array"], "items": {"type": "string"}}
READ_FROM_TOML_ONLY = {
    "table": {"type": "string", "description": "A table of target values, relative to this file."},
    "values": {"enum": list(VALUE_KINDS), "description": "What a table of distances holds."},
    "columns": TEXTS | {"description": "The table's columns, as COLUMN=ROLE or COLUMN=ROLE:UNIT."},
    "select": TEXTS | {"description": "The sheet, data set or group to read."},
    "divide_by": {"type": "string", "description": "A table of amplitudes to divide by."},
}


def schemas():
    experiment, solution = Experiment.model_json_schema(), Solution.model_json_schema()
    experiment["title"] = "Dendrotune experiment"
    experiment["$defs"]["Target"]["properties"] |= READ_FROM_TOML_ONLY
    for name, keys in (("cell", CellKeys), ("recording", Choices)):
        table = keys.model_json_schema()
        experiment["$defs"] |= table.pop("$defs", {})
        table["properties"]["file"] = {"type": "string", "description": "Relative to this file."}
        experiment["properties"][name] = table | {"required": ["file"]}
    for schema in (experiment, solution):
        target = schema["$defs"]["Target"]["properties"]
        target["objective"]["enum"] = list(OBJECTIVES)
        for tag, source in Target.added_tables().items():
            table = source.model_json_schema()
            schema["$defs"] |= table.pop("$defs", {})
            target[tag] = {"anyOf": [table, {"type": "null"}]}
        schema["$defs"]["Search"]["properties"]["strategy"]["enum"] = list(STRATEGIES)
    found = {"experiment": experiment, "solution": solution}
    found |= {
        "chip-model": msgspec.json.schema(StoredModel),
        "neurons": msgspec.json.schema(Summary),
    }
    return {f"{name}.json": DIALECT | schema for name, schema in found.items()}


if __name__ == "__main__":
    for name, schema in schemas().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=2, ensure_ascii=False) + "\n", "utf-8")
