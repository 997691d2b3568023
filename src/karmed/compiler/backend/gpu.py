"""Compiles a method of a mirror as a CUDA kernel, or runs it on Numba's CUDA simulator."""

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import numba

from karmed.checks import InputError
from karmed.checks.extras import needing
from karmed.compiler.backend.target import Target
from karmed.compiler.fingerprints import digest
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
    if IS_SIMULATED:
        plain = api().jit(device=True)(value._methods[method])
        compiled = api().jit(lambda _, arguments: plain(read(value, pack(value), 0, 1), *arguments))
    else:
        with _target().lock:
            if (name := f"{method}_{digest(shape(value))}") not in _kernels:
                _kernels[name] = api().jit(_target().entry(name, _entry, value, method))
        compiled = _kernels[name]
    packed = api().to_device(pack(value))
    return lambda blocks, arguments: configured(compiled, blocks, threads)(packed, arguments)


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


def ptx(value: Mirror, method: str, example: tuple[Any, ...]) -> str:
    """The method's code for an H100. Nothing is launched."""
    types = numba.float64[::1], numba.typeof(example)
    entry = _target().entry(method, _entry, value, method)
    return str(api().compile_ptx(entry, types, cc=(9, 0))[0])


def _entry(packed: Any, arguments: Any) -> None:
    call(unpack(packed), *arguments)  # type: ignore[name-defined]  # noqa: F821


@functools.cache
def _target() -> Target:
    extending = importlib.import_module("numba.cuda.extending")
    return Target(
        extending,
        extending.core_models,
        functools.partial(api().jit, device=True),
        lambda _: {"forceinline": True},
    )
