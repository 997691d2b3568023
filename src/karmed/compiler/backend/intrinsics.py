"""The instructions that stand for `primitives.py` in compiled code."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature
from numba.np.arrayobj import populate_array

from karmed.compiler import primitives

DOUBLE, WORD = ir.DoubleType(), ir.IntType(64)
f64, i64, u64 = types.float64, types.int64, types.uint64

INTRINSICS: dict[Callable[..., Any], Any] = {}


def _lowers(primitive: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    return lambda typer: INTRINSICS.update({primitive: typer})


def _emit(types_: Any, build: Callable[..., Any]) -> Any:
    """An intrinsic whose code is `build(builder, *arguments)`."""
    return types_, lambda context, builder, _, arguments: build(builder, *arguments)


@_lowers(primitives.wrap)
def _wrap(typing: Any, n: Any) -> Any:
    return _emit(u64(u64), lambda builder, n: n)


@_lowers(primitives.to_bits)
def _to_bits(typing: Any, x: Any) -> Any:
    return _emit(u64(f64), lambda builder, x: builder.bitcast(x, WORD))


@_lowers(primitives.from_bits)
def _from_bits(typing: Any, bits: Any) -> Any:
    return _emit(f64(u64), lambda builder, bits: builder.bitcast(bits, DOUBLE))


def _call(name: str, count: int, *flags: str) -> Any:
    """An intrinsic that is one of LLVM's own, of so many floats."""

    def build(builder: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(DOUBLE, [DOUBLE] * count)
        function = builder.module.declare_intrinsic(name, [DOUBLE], kind)
        return builder.call(function, arguments, fastmath=flags)

    return _emit(f64(*[f64] * count), build)


@_lowers(primitives.multiply_add)
def _multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return _call("llvm.fmuladd", 3)


@_lowers(primitives.floor)
def _floor(typing: Any, x: Any) -> Any:
    return _call("llvm.floor", 1)


@_lowers(primitives.add_unordered)
def _add_unordered(typing: Any, total: Any, x: Any) -> Any:
    return _emit(f64(f64, f64), lambda builder, a, b: builder.fadd(a, b, flags=["reassoc"]))


@_lowers(primitives.larger_unordered)
def _larger_unordered(typing: Any, top: Any, x: Any) -> Any:
    return _call("llvm.maxnum", 2, "nnan", "nsz")


def _pointer(context: Any, builder: Any, kind: Any, memory: Any, at: Any) -> Any:
    if isinstance(kind, types.Array):
        memory = context.make_array(kind)(context, builder, memory).data
    return builder.gep(memory, [at], inbounds=True)


def _strided(builder: Any, start: Any, stride: Any) -> Iterator[Any]:
    for n in itertools.count():
        yield builder.gep(start, [builder.mul(WORD(n), stride)], inbounds=True)


@_lowers(primitives.cells)
def _cells(typing: Any, memory: Any, start: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _pointer(context, builder, memory, *arguments)

    return types.CPointer(f64)(memory, i64), lower


@_lowers(primitives.apart)
def _apart(typing: Any, memory: Any) -> Any:
    def build(builder: Any, pointer: Any) -> Any:
        kind = ir.FunctionType(pointer.type, [pointer.type])
        return builder.asm(kind, "", "=r,0", [pointer], side_effect=False)

    return _emit(memory(memory), build)


@_lowers(primitives.prefetch)
def _prefetch(typing: Any, memory: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        flags = [ir.IntType(32)(n) for n in (1, 3, 1)]  # To write, in every cache, as data.
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in (*arguments, *flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [*arguments, *flags])
        return context.get_dummy_value()

    return types.none(memory), lower


@_lowers(primitives.words)
def _words(typing: Any, memory: Any) -> Any:
    kind = types.CPointer(u64)(types.CPointer(f64))
    return _emit(kind, lambda builder, pointer: builder.bitcast(pointer, WORD.as_pointer()))


@_lowers(primitives.where)
def _where(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    return _emit(f64(types.boolean, f64, f64), lambda builder, *values: builder.select(*values))


def load(context: Any, builder: Any, kind: Any, start: Any, stride: Any) -> Any:
    """Emit `primitives.read` for a value of this Numba type."""
    places = _strided(builder, start, stride)

    def integer(place: Any) -> Any:
        return builder.fptosi(builder.load(place), WORD)

    def fill(part: Any) -> Any:
        if isinstance(part, types.BaseTuple):
            return context.make_tuple(builder, part, [fill(item) for item in part])
        if isinstance(part, types.Dispatcher):
            return context.get_dummy_value()
        if isinstance(part, types.Literal):
            return context.get_constant(part.literal_type, part.literal_value)
        if isinstance(part, types.Array):
            length = builder.gep(start, [integer(next(places))])
            array = context.make_array(part)(context, builder)
            items = builder.gep(length, [WORD(1)])
            populate_array(array, items, [integer(length)], [WORD(8)], WORD(8), None)
            return array._getvalue()
        return integer(next(places)) if part == i64 else builder.load(next(places))

    return fill(kind)


@_lowers(primitives.read)
def _read(typing: Any, like: Any, memory: Any, at: Any, stride: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = _pointer(context, builder, memory, *arguments[1:3])
        return load(context, builder, like, start, arguments[3])

    return signature(like, like, memory, i64, i64), lower


@_lowers(primitives.write)
def _write(typing: Any, value: Any, memory: Any, at: Any, stride: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = _pointer(context, builder, memory, *arguments[1:3])
        places = _strided(builder, start, arguments[3])

        def store(kind: Any, part: Any) -> None:
            if isinstance(kind, types.BaseTuple):
                for pair in zip(kind, cgutils.unpack_tuple(builder, part, len(kind)), strict=True):
                    store(*pair)
            else:
                builder.store(context.cast(builder, part, kind, f64), next(places))

        store(value, arguments[0])
        return context.get_dummy_value()

    return types.none(value, memory, i64, i64), lower


def reader(kind: Any) -> Any:
    """An intrinsic's typer, to read a value of this Numba type from what `pack` made."""

    def typer(typing: Any, packed: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            start = _pointer(context, builder, packed, arguments[0], WORD(0))
            return load(context, builder, kind, start, WORD(1))

        return signature(kind, packed), lower

    return typer
