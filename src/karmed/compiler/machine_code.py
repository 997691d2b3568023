"""Makes a Python function of a kernel's machine code, with llvmlite alone.

Importing Numba takes longer than most studies do, so a process that finds its kernels in the cache
never does.
"""

import ctypes
import functools
import json
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm

FAST_CALL = 0x80  # METH_FASTCALL, which gives a function its arguments as a C array.

_lock = threading.Lock()
_linked: list[Any] = []
"""What must stay alive for as long as the functions may be called."""
# At exit, Python may empty this module before it has done with the functions, and would then read
# their freed definitions. A reference that is never given back keeps the list until the very end.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_linked))


class MachineCode(NamedTuple):
    entry: str
    """The name of the function, which has the signature of a built-in's."""
    helpers: list[str]
    """The functions of Numba's own that it calls. Only some users' rules have any."""
    has_addresses: bool
    """Whether it points into the process that compiled it, and so is of no use to another."""
    image: bytes
    """An object file."""

    def to_bytes(self) -> bytes:
        return json.dumps(self[:-1]).encode() + b"\n" + self.image

    @classmethod
    def from_bytes(cls, content: bytes) -> "MachineCode":
        header, _, image = content.partition(b"\n")
        return cls._make([*json.loads(header), image])


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("docstring", ctypes.c_char_p),
    )


@functools.cache
def processor() -> tuple[str, str]:
    """The name and the features of the processor to compile for, as Numba takes them."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), features


@functools.cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()


def function_of(code: MachineCode) -> Callable[..., Any]:
    """A built-in function, which is quicker to call than one from ctypes or from Numba."""
    library = llvm.JITLibraryBuilder().add_object_img(code.image).add_current_process()
    for helper in code.helpers:
        from karmed.compiler.backend.cpu import address_of

        library.import_symbol(helper, address_of(helper))
    with _lock:
        linked = library.export_symbol(code.entry).link(_linker(), f"kernel {len(_linked)}")
        definition = _MethodDefinition(b"kernel", linked[code.entry], FAST_CALL, None)
        _linked.append((linked, definition))
    make = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    function: Callable[..., Any] = make(("PyCFunction_NewEx", ctypes.pythonapi))(
        ctypes.addressof(definition), None, None
    )
    return function
