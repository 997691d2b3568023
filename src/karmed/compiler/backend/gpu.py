"""Compiles a method of a mirror as a CUDA kernel, or runs it on Numba's CUDA simulator."""

import functools
import importlib
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba.core.errors import NumbaError

from karmed.checks import InputError
from karmed.checks.extras import needing
from karmed.compiler import cache
from karmed.compiler.backend.errors import cannot_compile
from karmed.compiler.backend.target import Target
from karmed.compiler.fingerprints import digest, is_ours
from karmed.compiler.kernels import announce_compiling, environment
from karmed.compiler.mirror import shape
from karmed.compiler.primitives import Mirror, pack, read

IS_SIMULATED: bool = numba.config.ENABLE_CUDASIM
if not IS_SIMULATED:
    with needing("cuda"):
        importlib.import_module("numba_cuda")

_kernels: dict[str, Any] = {}


def api() -> Any:
    """The `cuda` module. The simulator swaps any global that holds it while a kernel runs."""
    return importlib.import_module("numba.cuda")


def require_device() -> None:
    if not api().is_available():
        raise InputError(
            "device is 'cuda', but no NVIDIA GPU with a working driver was found; check "
            "nvidia-smi, or leave device out to use the CPU"
        )


def kernel(value: Mirror, method: str, threads: int) -> Callable[..., None]:
    """A function of a number of blocks and a tuple of arguments, that launches the method."""
    packed = api().to_device(pack(value))
    if IS_SIMULATED:
        # The simulator stands in for `cuda` in the kernel's own globals, so it takes the method's.
        plain, unpack, memory = value._methods[method], read, pack(value)

        def run(arguments: tuple[Any, ...]) -> None:
            plain(unpack(value, memory, 0, 1), *arguments)

        simulated = api().jit(
            FunctionType(run.__code__, plain.__globals__, closure=run.__closure__)
        )
        return lambda blocks, arguments: simulated[blocks, threads](arguments)
    name = name_of(value, method)

    def launch(blocks: int, arguments: tuple[Any, ...]) -> None:
        with _target().lock:
            if name not in _kernels:
                _kernels[name] = linked(value, method, (packed, arguments))
        configured(_kernels[name], blocks, threads)(packed, arguments)

    return launch


def name_of(value: Mirror, method: str) -> str:
    """A fingerprint of all that a method's code is made from."""
    device = api().get_current_device().compute_capability
    versions = importlib.import_module("numba_cuda").__version__, environment()
    return f"kernel_{method}_{digest(shape(value), tuple(device), versions)}"


def linked(value: Mirror, method: str, example: tuple[Any, ...]) -> Any:
    """A kernel that only calls the method's PTX, which can thus come from the cache."""
    name, signature = name_of(value, method), numba.int32(*map(numba.typeof, example))
    if not (code := cache.load(name)):
        announce_compiling()
        entry = _target().entry(name, _entry, value, method)
        options = {"device": True, "abi": "c", "abi_info": {"abi_name": name}}
        code = api().compile_ptx_for_current_device(entry, signature, **options)[0].encode()
        cache.store(name, code)
    call = api().declare_device(name, signature, link=api().PTXSource(code), abi="c")

    def caller(packed: Any, arguments: Any) -> None:
        call(packed, arguments)

    return api().jit(caller, lto=False)


def configured(compiled: Any, blocks: int, threads: int) -> Any:
    """A kernel that is ready to launch. A small study cannot fill a GPU, and that is no fault."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Grid size")
        return compiled[blocks, threads]


def check_memory(cells: int) -> None:
    if (needed := 8 * cells) > (free := api().current_context().get_memory_info().free):
        raise InputError(
            f"this study needs {needed / 1e9:,.1f} GB of the GPU's memory and {free / 1e9:,.1f} GB "
            "is free; use fewer arms or a shorter delay, or leave device out to use the CPU"
        )


def _entry(packed: Any, arguments: Any) -> int:
    call(unpack(packed), *arguments)  # type: ignore[name-defined]  # noqa: F821
    return 0


def _device_function(function: Any, **options: Any) -> Any:
    """A rule, to be compiled when it is called. A user's gets a short error if that fails."""
    rule = api().jit(function, device=True, **options)
    compile_rule = rule.compile_device

    def compile_or_blame(*arguments: Any) -> Any:
        try:
            return compile_rule(*arguments)
        except NumbaError as error:
            raise cannot_compile(function, str(error)) from None

    if not is_ours(function):
        rule.compile_device = compile_or_blame
    return rule


@functools.cache
def _target() -> Target:
    extending = importlib.import_module("numba.cuda.extending")
    return Target(
        extending,
        extending.core_models,
        _device_function,
        lambda _: {"forceinline": True},
    )
