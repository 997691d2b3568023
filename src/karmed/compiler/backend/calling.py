"""Gives compiled code the calling convention of a built-in Python function."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from karmed.compiler.backend.intrinsics import DOUBLE, WORD, pointer
from karmed.compiler.backend.packing import Cursor, array_at, load

OBJECT = ir.IntType(8).as_pointer()
SIGNATURE = types.voidptr(types.voidptr, types.CPointer(types.voidptr), types.intp)
# Where NumPy's PyArrayObject, whose layout is part of its ABI, has its data and its shape.
DATA, SHAPE = object.__basicsize__, object.__basicsize__ + 16
RAISED = (
    "a rule raised an error, most likely with an index that is out of bounds; set "
    "NUMBA_DISABLE_JIT=1 to run it as plain Python, and see where"
)
call: Any = None
unbox = release = acquire = box = fail = call


def template(module: Any, objects: Any, count: Any) -> Any:
    """The entry of every kernel. A copy of it gets these names from `names` and from a `Target`."""
    arguments, thread = unbox(objects), release()
    try:
        result = call(*arguments)
    except Exception:
        acquire(thread)
        return fail()
    acquire(thread)
    return box(result)


def names(mirror_kind: Any, example: tuple[Any, ...], nogil: bool) -> dict[str, Any]:
    """The intrinsics of `template`, for a packed mirror and then arguments like these."""
    kinds = [_kind(argument) for argument in (np.zeros(0), *example)]
    given = types.Tuple([mirror_kind, *kinds[1:]])

    def unbox(typing: Any, objects: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            items = (builder.load(builder.gep(arguments[0], [WORD(n)])) for n in range(len(kinds)))
            values = [_unboxed(context, builder, *pair) for pair in zip(kinds, items, strict=True)]
            packed = Cursor(
                builder, pointer(context, builder, kinds[0], values[0], WORD(0)), WORD(1)
            )
            return context.make_tuple(
                builder, given, [load(context, mirror_kind, packed), *values[1:]]
            )

        return given(objects), lower

    def release(typing: Any) -> Any:
        def lower(context: Any, builder: Any, *_: Any) -> Any:
            return _python(builder, "PyEval_SaveThread", OBJECT) if nogil else OBJECT(None)

        return types.voidptr(), lower

    def acquire(typing: Any, thread: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            if nogil:
                _python(builder, "PyEval_RestoreThread", ir.VoidType(), *arguments)
            return context.get_dummy_value()

        return types.none(thread), lower

    typers = {"unbox": unbox, "release": release, "acquire": acquire, "box": _box, "fail": _fail}
    return {name: intrinsic(typer) for name, typer in typers.items()}


def _box(typing: Any, result: Any) -> Any:
    """A float stays one. A bool becomes an int, and so does None."""

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if isinstance(result, types.Float):
            return _python(builder, "PyFloat_FromDouble", OBJECT, *arguments)
        is_none = isinstance(result, types.NoneType)
        number = WORD(0) if is_none else context.cast(builder, *arguments, result, types.int64)
        return _python(builder, "PyLong_FromLongLong", OBJECT, number)

    return types.voidptr(result), lower


def _fail(typing: Any) -> Any:
    def lower(context: Any, builder: Any, *_: Any) -> Any:
        error = ir.GlobalVariable(builder.module, OBJECT, "PyExc_IndexError")
        message = context.insert_const_string(builder.module, RAISED)
        _python(builder, "PyErr_SetString", ir.VoidType(), builder.load(error), message)
        return OBJECT(None)

    return types.voidptr(), lower


def _kind(argument: Any) -> Any:
    kind = numba.typeof(argument)
    return types.Array(kind.dtype, kind.ndim, "C") if isinstance(kind, types.Array) else kind


def _unboxed(context: Any, builder: Any, kind: Any, item: Any) -> Any:
    def field(offset: int, holds: Any) -> Any:
        return builder.load(builder.bitcast(builder.gep(item, [WORD(offset)]), holds.as_pointer()))

    if isinstance(kind, types.BaseTuple):
        parts = (
            _python(builder, "PyTuple_GetItem", OBJECT, item, WORD(n)) for n in range(len(kind))
        )
        values = [_unboxed(context, builder, *pair) for pair in zip(kind, parts, strict=True)]
        return context.make_tuple(builder, kind, values)
    if isinstance(kind, types.Float):
        return _python(builder, "PyFloat_AsDouble", DOUBLE, item)
    if not isinstance(kind, types.Array):
        return _python(builder, "PyLong_AsLongLong", WORD, item)
    sizes = field(SHAPE, WORD.as_pointer())
    shape = [builder.load(builder.gep(sizes, [WORD(axis)])) for axis in range(kind.ndim)]
    data = field(DATA, context.get_data_type(kind.dtype).as_pointer())
    return array_at(context, builder, kind, data, shape, WORD(1))


def _python(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """Call a function of Python's C API."""
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)
