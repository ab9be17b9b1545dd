"""Lets Numba compute with several numbers at once, in the processor's vector registers.

`Lanes` holds one float for each of `WIDTH` neurons, and has the operators of a float. Its
comparisons give a `Mask`. LLVM finds no such vectors by itself in code that branches as a neuron
does, but it fits them to any processor. The functions here exist only in compiled code.

Numba's cache does not notice changes to this file: touch `spiking.py` after one.
"""

import math
import operator
from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.typeconv.castgraph import Conversion
from numba.core.typing.templates import AttributeTemplate

from dendrotune.arrays import Floats

WIDTH = 16
Lanes: TypeAlias = Any
Mask: TypeAlias = Any
Records: TypeAlias = Any
_Decorator: TypeAlias = Callable[[Callable[..., Any]], Any]

inlined: _Decorator = extending.register_jitable(forceinline=True, error_model="numpy", _nrt=False)
"""For the parts of a compiled function. They allocate nothing, so they count no references."""

_intrinsic: _Decorator = extending.intrinsic
_lower_cast: Callable[..., _Decorator] = extending.lower_cast
_lower_builtin: Callable[..., _Decorator] = extending.lower_builtin
_lower_getattr: Callable[..., _Decorator] = extending.lower_getattr_generic
_lower_setattr: Callable[..., _Decorator] = extending.lower_setattr_generic
_FLOAT, _INDEX = ir.DoubleType(), ir.IntType(32)
_FLOATS, _BITS = ir.VectorType(_FLOAT, WIDTH), ir.VectorType(ir.IntType(1), WIDTH)


class _Vector(types.Type):
    def __init__(self, name: str, layout: Any) -> None:
        super().__init__(name)
        self.layout = layout

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self == _LANES and isinstance(other, types.Float) else None


class _Records(types.Type):
    """Points into an array of (record, field, lane). An attribute is all lanes, or just one."""

    layout = _FLOAT.as_pointer()

    def __init__(self, fields: tuple[str, ...], item: Any) -> None:
        super().__init__(f"Records({item}, {', '.join(fields)})")
        self.fields, self.item = fields, item


_LANES, _MASK = _Vector("Lanes", _FLOATS), _Vector("Mask", _BITS)


@extending.register_model(_Vector)
@extending.register_model(_Records)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.layout)  # type: ignore[no-untyped-call]


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A number counts as the same in all lanes."""
    if isinstance(kind, _Vector):
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_FLOATS(None), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


@_lower_cast(types.Float, _Vector)
def _cast(context: Any, builder: Any, kind: Any, _: Any, value: Any) -> Any:
    return _spread(context, builder, value, kind)


def _define(function: Any, takes: tuple[Any, ...], gives: Any, emit: Callable[..., Any]) -> None:
    def result(*given: Any) -> Any:
        pairs = zip(given, takes, strict=False)
        fits = all(x == y or (y == _LANES and isinstance(x, types.Number)) for x, y in pairs)
        return gives if fits and any(isinstance(x, _Vector) for x in given) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    typers = (lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c))
    extending.type_callable(function)(lambda _: typers[len(takes) - 1])
    for kinds in product(*((x, types.Number) if x == _LANES else (x,) for x in takes)):
        if any(isinstance(x, _Vector) for x in kinds):
            _lower_builtin(function, *kinds)(lower)


def _function(takes: tuple[Any, ...], gives: Any, emit: Callable[..., Any]) -> Any:
    def compiled_only(*_: Any) -> None:
        raise TypeError("Lanes exist only in compiled code.")

    _define(compiled_only, takes, gives, emit)
    return compiled_only


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, x, y: getattr(builder, instruction)(x, y, flags=("contract",))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.fcmp_ordered(sign, x, y)


def _square_root(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(builder.module.declare_intrinsic(f"llvm.sqrt.v{WIDTH}f64", (), kind), [x])


def _any(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _into_exponent(builder: Any, x: Any) -> Any:
    whole = ir.VectorType(ir.IntType(64), WIDTH)
    return builder.bitcast(builder.shl(builder.bitcast(x, whole), whole([52] * WIDTH)), _FLOATS)


_TWO = (_LANES, _LANES)
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), _TWO, _LANES, _arithmetic(_instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), _TWO, _MASK, _comparison(_sign))
_define(operator.and_, (_MASK, _MASK), _MASK, ir.IRBuilder.and_)

where = _function((_MASK, *_TWO), _LANES, ir.IRBuilder.select)
anywhere = _function((_MASK,), types.boolean, _any)
sqrt = _function((_LANES,), _LANES, _square_root)
_power_of_two = _function((_LANES,), _LANES, _into_exponent)


@inlined
def lesser(x: Lanes, y: Lanes) -> Lanes:
    """It is `y` where either is NaN, and so is `greater`."""
    return where(x < y, x, y)


@inlined
def greater(x: Lanes, y: Lanes) -> Lanes:
    return where(x > y, x, y)


_ROUNDER = 1.5 * 2**52 + 1023
"""Added to a float, it leaves the nearest integer in the lowest bits, with an exponent's bias."""


@inlined
def exp(x: Lanes) -> Lanes:
    """Good to 11 digits between -100 and 100, and level beyond. It is exactly 1 at 0."""
    x = lesser(greater(x, -100.0), 100.0)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    r = x - (rounded - _ROUNDER) * math.log(2)
    square = r * r
    fourth = square * square
    low = (1 + r) + square * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + square * (1 / 720 + r * (1 / 5040))
    return (low + fourth * (middle + fourth * (1 / 40320 + r * (1 / 362880)))) * _power_of_two(
        rounded
    )


def allocate(fields: tuple[str, ...], *shape: int) -> Any:
    """Records of zeros, each field with its lanes, aligned with the processor's cache lines."""
    count = math.prod(shape) * len(fields) * WIDTH
    memory: Floats = np.zeros(count + 8)
    aligned = memory[-memory.ctypes.data % 64 // 8 :][:count]
    return aligned.view([(name, float, WIDTH) for name in fields]).reshape(shape)


@_intrinsic
def records(_: Any, array: Any) -> Any:
    """Opens a row from `allocate`, so that `records(row)[i].field` is `Lanes`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.bitcast(data, _Records.layout)

    return _Records(tuple(array.dtype.fields), _LANES)(array), lower


@_intrinsic
def one_lane(_: Any, whole: Any, lane: Any) -> Any:
    """The same records, whose fields are the floats of this lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return _Records(whole.fields, types.float64)(whole, types.intp), lower


@extending.type_callable(operator.getitem)
def _type_of_record(_: Any) -> Any:
    return lambda whole, index: whole if isinstance(whole, _Records) else None


@_lower_builtin(operator.getitem, _Records, types.Integer)
def _record(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer, index = values
    stride = index.type(len(signature.args[0].fields) * WIDTH)
    return builder.gep(pointer, [builder.mul(index, stride)])


@extending.infer_getattr
class _Fields(AttributeTemplate):
    key = _Records

    def generic_resolve(self, whole: Any, name: str) -> Any:  # type: ignore[override]
        return whole.item if name in whole.fields else None


def _field(context: Any, builder: Any, kind: Any, pointer: Any, name: str) -> Any:
    start = builder.gep(pointer, [_INDEX(kind.fields.index(name) * WIDTH)])
    return builder.bitcast(start, context.get_value_type(kind.item).as_pointer())


@_lower_getattr(_Records)
def _load(context: Any, builder: Any, kind: Any, pointer: Any, name: str) -> Any:
    return builder.load(
        _field(context, builder, kind, pointer, name),
        align=8,
        typ=context.get_value_type(kind.item),
    )


@_lower_setattr(_Records)
def _store(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind, given = signature.args
    value = context.cast(builder, values[1], given, kind.item)
    builder.store(value, _field(context, builder, kind, values[0], name), align=8)
