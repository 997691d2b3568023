"""Runs compiled code over a log's chunks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karmed.compiler.mirror import mirror
from karmed.compiler.spec import Spec


class Pass:
    """A value's `run` method, compiled for the arrays of the first call."""

    def __init__(self, spec: Spec) -> None:
        self._mirror = mirror(spec)
        self._kernel: Callable[[tuple[Any, ...]], Any] | None = None

    def __call__(self, *arrays: Any) -> Any:
        from karmed.compiler.backend import cpu

        # Columns from Arrow are read-only, which is another type to Numba.
        arguments = tuple(np.require(array, requirements=["C", "W"]) for array in arrays)
        self._kernel = self._kernel or cpu.kernel(self._mirror, "run", arguments, nogil=True)
        return self._kernel(arguments)
