"""`read` and `write` in compiled code: values in and out of flat memory."""

import math
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import cgutils

from karmed.checks import InputError
from karmed.compiler import primitives
from karmed.compiler.backend.intrinsics import WORD, f64, i64, lowers, pointer


class StateArray(types.Array):  # type: ignore[misc]
    """An array in a policy's state. Its shape is part of its type, so loops over it unroll."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        super().__init__(f64, len(shape), "A", name=f"state_array{shape}")

    @property
    def key(self) -> tuple[int, ...]:
        return self.shape


class Cursor:
    """Walks over every `stride`-th cell from a start."""

    def __init__(self, builder: Any, start: Any, stride: Any) -> None:
        self.builder, self.start, self.stride, self._passed = builder, start, stride, 0

    def cell(self, first: Any, n: Any) -> Any:
        return self.builder.gep(first, [self.builder.mul(n, self.stride)], inbounds=True)

    def take(self, shape: tuple[int, ...] = ()) -> Any:
        """The address of the next number, or of the next array of this shape."""
        address = self.cell(self.start, WORD(self._passed))
        self._passed += math.prod(shape)
        return address


def load(context: Any, kind: Any, cursor: Cursor) -> Any:
    """Emit `primitives.read` for a value of this Numba type."""
    builder = cursor.builder

    def integer(address: Any) -> Any:
        return builder.fptosi(builder.load(address), WORD)

    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [load(context, item, cursor) for item in kind])
    if isinstance(kind, types.Dispatcher):
        return context.get_dummy_value()
    if isinstance(kind, types.Literal):
        return context.get_constant(kind.literal_type, kind.literal_value)
    if not isinstance(kind, types.Array):
        return integer(cursor.take()) if kind == i64 else builder.load(cursor.take())
    if isinstance(kind, StateArray):
        items, shape = cursor.take(kind.shape), list(map(WORD, kind.shape))
        return array_at(context, builder, kind, items, shape, cursor.stride)
    header = builder.gep(cursor.start, [integer(cursor.take())])
    *sizes, items = (builder.gep(header, [WORD(n)]) for n in range(kind.ndim + 1))
    return array_at(context, builder, kind, items, list(map(integer, sizes)), WORD(1))


def array_at(context: Any, builder: Any, kind: Any, items: Any, shape: Any, stride: Any) -> Any:
    """An array that views every `stride`-th item from an address, row after row."""
    array = cgutils.create_struct_proxy(kind)(context, builder)
    array.itemsize = WORD(kind.dtype.bitwidth // 8)
    strides, count = [], WORD(1)
    for size in reversed(shape):
        strides.append(builder.mul(builder.mul(count, stride), WORD(kind.dtype.bitwidth // 8)))
        count = builder.mul(count, size)
    array.data, array.nitems = items, count
    array.shape = cgutils.pack_array(builder, shape)
    array.strides = cgutils.pack_array(builder, strides[::-1])
    return array._getvalue()


def store(context: Any, kind: Any, value: Any, cursor: Cursor) -> None:
    """Emit `primitives.write`."""
    builder = cursor.builder
    if isinstance(kind, types.BaseTuple):
        for pair in zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True):
            store(context, *pair, cursor)
    elif isinstance(kind, StateArray):
        array = cgutils.create_struct_proxy(kind)(context, builder, value)
        first = cursor.take(kind.shape)
        step = builder.ashr(builder.extract_value(array.strides, kind.ndim - 1), WORD(3))
        is_elsewhere = builder.icmp_unsigned("!=", array.data, first)
        size = WORD(math.prod(kind.shape))
        with builder.if_then(is_elsewhere), cgutils.for_range(builder, size) as loop:
            item = builder.gep(array.data, [builder.mul(loop.index, step)], inbounds=True)
            builder.store(builder.load(item), cursor.cell(first, loop.index))
    else:
        builder.store(context.cast(builder, value, kind, f64), cursor.take())


def _returning(kind: Any, *arguments: Any) -> Any:
    """A signature. Calling a named tuple's type, as one calls others, would not make one."""
    return types.Type.__call__(kind, *arguments)


def _shapes(kind: Any) -> Iterator[Any]:
    """The shape of each part of a value: () for a number, and None for a foreign array."""
    if isinstance(kind, types.BaseTuple):
        for item in kind:
            yield from _shapes(item)
    else:
        yield getattr(kind, "shape", None) if isinstance(kind, types.Array) else ()


@lowers(primitives.read)
def _read(typing: Any, like: Any, memory: Any, at: Any, stride: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = pointer(context, builder, memory, *arguments[1:3])
        return load(context, like, Cursor(builder, start, arguments[3]))

    return _returning(like, like, memory, i64, i64), lower


@lowers(primitives.write)
def _write(typing: Any, like: Any, value: Any, memory: Any, at: Any, stride: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = pointer(context, builder, memory, *arguments[2:4])
        store(context, value, arguments[1], Cursor(builder, start, arguments[4]))
        return context.get_dummy_value()

    # The default `learn` returns only a value and a count, and leaves later fields as they are.
    if (given := list(_shapes(value))) != list(_shapes(like))[: len(given)]:
        raise InputError(
            "a rule returns state with more fields, or other arrays, than it started with; change "
            "the state's own arrays in place, and return those"
        )
    return types.none(like, value, memory, i64, i64), lower


def reader(kind: Any) -> Any:
    """An intrinsic's typer, to read a value of this Numba type from what `pack` made."""

    def typer(typing: Any, packed: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            start = pointer(context, builder, packed, arguments[0], WORD(0))
            return load(context, kind, Cursor(builder, start, WORD(1)))

        return _returning(kind, packed), lower

    return typer
