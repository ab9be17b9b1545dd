"""python -m tests.api_page writes docs/reference/api.md from the public docstrings."""

import inspect
import re
from pathlib import Path

import dendrotune

PAGE = Path(__file__).parents[1] / "docs/reference/api.md"
GROUPS = {
    "Experiments": "load_experiment Experiment Experiment.edited write_experiment starting_from",
    "Targets": "reduce_cell Reduction save_reduction read_model read_recording read_table",
    "Tuning": "run resume touch_up choose_member measure sweep stimulate",
    "Results": "Run Parameters VoltageTraces Stimulation save load_result",
    "Many neurons": "replicate load_neurons validate_neurons touch_up_neurons survey "
    "load_chip_model curve",
    "Jobs": "BackendChoice SearchJob StudyJob Control InputError DendrotuneError",
    "The cable and the chip": "epsp_peaks length_constant wiring",
}
NAMES = " ".join(GROUPS.values()).split()
INTRODUCTION = """# Python reference

Every name on this page belongs to the package `dendrotune`. The page is made from their docstrings,
which `help` shows too.
"""


def public(name):
    first, _, member = name.partition(".")
    found = getattr(dendrotune, first)
    return getattr(found, member) if member else found


def signature(name):
    if inspect.isclass(public(name)):
        return ""
    whole = inspect.signature(public(name))
    bare = [x.replace(annotation=x.empty) for x in whole.parameters.values() if x.name != "self"]
    return f"`{name}{whole.replace(parameters=bare, return_annotation=whole.empty)}`\n\n"


def entry(name):
    summary, *sections = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(public(name)))
    parts = [f"### {name}\n\n{signature(name)}{summary}"]
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{text}\n```")
            continue
        items = re.findall(r"(?m)^(\S.*)((?:\n +.*)*)", text)
        lines = (" ".join(f"- `{head}`{':' * bool(body)} {body}".split()) for head, body in items)
        parts.append(("" if title == "Parameters" else f"{title}:\n\n") + "\n".join(lines))
    return "\n\n".join(parts) + "\n"


def page():
    groups = (
        f"## {title}\n\n" + "\n".join(map(entry, names.split())) for title, names in GROUPS.items()
    )
    return "\n".join([INTRODUCTION, *groups])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
