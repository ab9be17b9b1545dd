"""Checks the arguments of public functions against their annotations."""

import functools
import inspect
import os
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")
_LIKE: dict[object, tuple[str, tuple[type, ...]]] = {
    int: ("a whole number", (int, np.integer)),
    float: ("a number", (int, float, np.integer, np.floating)),
    bool: ("True or False", (bool, np.bool_)),
    str: ("text", (str,)),
    Path: ("a path", (os.PathLike,)),
    os.PathLike: ("a path", (os.PathLike,)),
    Sequence: ("a list", (list, tuple, range, np.ndarray)),
    Mapping: ("a dictionary", (Mapping,)),
    types.NoneType: ("None", (types.NoneType,)),
}
"""For an annotation: its name in a message, and the types that pass for it."""


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function raise an InputError that names any argument of the wrong type.

    NumPy's numbers pass, and reach the function as Python's.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def check_and_call(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            wanted = signature.parameters[name].annotation
            if not _fits(value, wanted):
                words = " or ".join(dict.fromkeys(map(_in_words, _options(wanted))))
                raise InputError(f"must be {words}, not {value!r:.40}", name)
            bound.arguments[name] = value.item() if isinstance(value, np.generic) else value
        return function(*bound.args, **bound.kwargs)

    return check_and_call


def _options(annotation: Any) -> tuple[Any, ...]:
    is_union = get_origin(annotation) in (Union, types.UnionType)
    return get_args(annotation) if is_union else (annotation,)


def _fits(value: Any, annotation: Any) -> bool:
    for option in _options(annotation):
        kind = get_origin(option) or option
        if kind in (Any, Literal, inspect.Parameter.empty):
            return True
        accepted: Any = _LIKE[kind][1] if kind in _LIKE else kind
        if isinstance(value, accepted):
            return kind is not Sequence or all(_fits(each, get_args(option)[0]) for each in value)
    return False


def _in_words(option: Any) -> str:
    kind = get_origin(option) or option
    if kind is Sequence:
        return f"a list in which each is {_in_words(get_args(option)[0])}"
    if kind in _LIKE:
        return _LIKE[kind][0]
    article = "an" if kind.__name__[0] in "AEIOU" else "a"
    return f"{article} {kind.__name__}"


def as_floats(values: object, name: str) -> Floats:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"must be an array of numbers, not {values!r:.40}", name) from None
