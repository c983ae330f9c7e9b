"""A vector of eight floats for kernels, so that eight rows are valued by the same instructions.

Rows are too short for the compiler to vectorise along them, and Numba has no vector `exp` or `log`. LLVM maps
this type to whatever the processor has. `Lanes` and `Mask` exist only inside kernels.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Protocol

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from drmg.kernels.arrays import WIDTH, Floats, Indices, Ints


class Mask(Protocol):
    def __and__(self, other: Mask) -> Mask: ...
    def __or__(self, other: Mask) -> Mask: ...
    def __invert__(self) -> Mask: ...


class Lanes(Protocol):
    def __add__(self, other: Lanes | float) -> Lanes: ...
    def __radd__(self, other: float) -> Lanes: ...
    def __sub__(self, other: Lanes | float) -> Lanes: ...
    def __rsub__(self, other: float) -> Lanes: ...
    def __mul__(self, other: Lanes | float) -> Lanes: ...
    def __rmul__(self, other: float) -> Lanes: ...
    def __truediv__(self, other: Lanes | float) -> Lanes: ...
    def __rtruediv__(self, other: float) -> Lanes: ...
    def __neg__(self) -> Lanes: ...
    def __lt__(self, other: Lanes | float) -> Mask: ...
    def __le__(self, other: Lanes | float) -> Mask: ...
    def __gt__(self, other: Lanes | float) -> Mask: ...
    def __ge__(self, other: Lanes | float) -> Mask: ...


_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS if kind.name == "Lanes" else _FLAGS)


_LANES = _VectorType("Lanes")
_MASK = _VectorType("Mask")


def _pack(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(scalars[0].type, WIDTH), ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, ir.IntType(32)(lane))
    return vector


def _widened(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [
        _pack(builder, [context.cast(builder, value, kind, types.float64)] * WIDTH)
        if isinstance(kind, types.Number)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _define_operator(symbol: Any, takes: Any, gives: Any, emit: Callable[..., Any], arity: int = 2) -> None:
    def result(*kinds: Any) -> Any:
        fits = takes in kinds and all(kind == takes or isinstance(kind, types.Number) for kind in kinds)
        return gives if fits else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_widened(context, builder, signature, arguments))

    typer = (lambda left, right: result(left, right)) if arity == 2 else (lambda only: result(only))
    type_callable(symbol)(lambda context: typer)
    lower_builtin(symbol, *[_VectorType] * arity)(lower)
    if arity == 2:
        lower_builtin(symbol, _VectorType, types.Number)(lower)
        lower_builtin(symbol, types.Number, _VectorType)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _LANES, _LANES, _arithmetic(_instruction))
    _define_operator(getattr(operator, "i" + _name), _LANES, _LANES, _arithmetic(_instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define_operator(getattr(operator, _name), _LANES, _MASK, _comparison(_sign))
_define_operator(operator.neg, _LANES, _LANES, lambda builder, lanes: builder.fneg(lanes), arity=1)
_define_operator(operator.and_, _MASK, _MASK, lambda builder, left, right: builder.and_(left, right))
_define_operator(operator.or_, _MASK, _MASK, lambda builder, left, right: builder.or_(left, right))
_define_operator(operator.invert, _MASK, _MASK, lambda builder, mask: builder.not_(mask), arity=1)


def _function(gives: Any, emit: Callable[..., Any]) -> Any:
    """A function of vectors. Numbers among its arguments are repeated across the lanes."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_widened(context, builder, signature, arguments))

    return intrinsic(
        {
            1: lambda context, a: (gives(a), lower),
            2: lambda context, a, b: (gives(a, b), lower),
            3: lambda context, a, b, c: (gives(a, b, c), lower),
        }[emit.__code__.co_argcount - 1]
    )


def _square_root(builder: Any, lanes: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), [lanes])


def _any_lane(builder: Any, mask: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))


def _smallest(builder: Any, lanes: Any) -> Any:
    for distance in (4, 2, 1):
        order = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), [lane ^ distance for lane in range(WIDTH)])
        other = builder.shuffle_vector(lanes, lanes, order)
        lanes = builder.select(builder.fcmp_ordered("<", lanes, other), lanes, other)
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _shifted(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        bits = getattr(builder, instruction)(builder.bitcast(lanes, _BITS), ir.Constant(_BITS, [52] * WIDTH))
        return builder.bitcast(bits, _FLOATS) if instruction == "shl" else builder.sitofp(bits, _FLOATS)

    return emit


spread: Callable[[float], Lanes] = _function(_LANES, lambda builder, lanes: lanes)
where: Callable[[Mask, Lanes | float, Lanes | float], Lanes] = _function(
    _LANES, lambda builder, mask, yes, no: builder.select(mask, yes, no)
)
lesser: Callable[[Lanes, Lanes | float], Lanes] = _function(
    _LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
)
greater: Callable[[Lanes, Lanes | float], Lanes] = _function(
    _LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
)
sqrt: Callable[[Lanes], Lanes] = _function(_LANES, _square_root)
any_lane: Callable[[Mask], bool] = _function(types.boolean, _any_lane)
smallest: Callable[[Lanes], float] = _function(types.float64, _smallest)
# Lane k of counting_from(x) is x + k.
counting_from: Callable[[float], Lanes] = _function(
    _LANES, lambda builder, lanes: builder.fadd(lanes, ir.Constant(_FLOATS, [float(lane) for lane in range(WIDTH)]))
)
# These two move a float's lowest bits into its exponent, and read its exponent: `exp` and `log` build on them.
to_exponent: Callable[[Lanes], Lanes] = _function(_LANES, _shifted("shl"))
exponent_of: Callable[[Lanes], Lanes] = _function(_LANES, _shifted("lshr"))


def _address(context: Any, builder: Any, kind: Any, array: Any, place: list[Any]) -> Any:
    view = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, view, place, boundscheck=context.enable_boundscheck)


def _vector_address(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    """Row `position` of an (n, WIDTH) array, or the WIDTH entries from `position` of a flat one."""
    whole = ir.IntType(64)
    first = [position] if kind.ndim == 1 else [position, whole(0)]
    _address(context, builder, kind, array, [*first[:-1], builder.add(first[-1], whole(WIDTH - 1))])
    return builder.bitcast(_address(context, builder, kind, array, first), _FLOATS.as_pointer())


def _load(context: Any, array: Any, position: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_vector_address(context, builder, array, *arguments), align=8)

    return (_LANES(array, types.int64), lower) if array.layout == "C" else None


def _store(context: Any, array: Any, position: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _vector_address(context, builder, array, *arguments[:2]), align=8)
        return context.get_dummy_value()

    return (types.none(array, types.int64, _LANES), lower) if array.layout == "C" else None


def _store_whole(context: Any, array: Any, position: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_vector_address(context, builder, array, *arguments[:2]), _BITS.as_pointer())
        builder.store(builder.fptosi(arguments[2], _BITS), address, align=8)
        return context.get_dummy_value()

    return (types.none(array, types.int64, _LANES), lower) if array.dtype == types.int64 else None


def _gather(context: Any, table: Any, places: Any, position: Any, shift: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(table)(context, builder, arguments[0])
        scalars = []
        origin = builder.gep(view.data, [arguments[3]])
        first = builder.bitcast(_vector_address(context, builder, places, *arguments[1:3]), ir.IntType(64).as_pointer())
        for lane in range(WIDTH):
            place = builder.load(builder.gep(first, [ir.IntType(64)(lane)]))
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, builder.add(place, arguments[3]), view.nitems, 0)
            scalars.append(builder.load(builder.gep(origin, [place])))
        packed = _pack(builder, scalars)
        return packed if table.dtype == types.float64 else builder.sitofp(packed, _FLOATS)

    return (_LANES(table, places, types.int64, types.int64), lower) if table.layout == "C" else None


def _prefetch(context: Any, table: Any, place: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.gep(context.make_array(table)(context, builder, arguments[0]).data, [arguments[1]])
        byte = ir.IntType(8).as_pointer()
        word = ir.IntType(32)
        hint = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte], ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        )
        builder.call(hint, [builder.bitcast(address, byte), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.none(table, types.int64), lower


# Start fetching table.flat[place] into the processor's cache.
prefetch: Callable[[Floats | Indices, int], None] = intrinsic(_prefetch)
load: Callable[[Floats, int], Lanes] = intrinsic(_load)
store: Callable[[Floats, int, Lanes], None] = intrinsic(_store)
store_whole: Callable[[Ints, int, Lanes], None] = intrinsic(_store_whole)
# gather(table, places, j, shift) is table.flat[places[j, lane] + shift] in each lane, as floats.
gather: Callable[[Floats | Ints | Indices, Ints, int, int], Lanes] = intrinsic(_gather)
