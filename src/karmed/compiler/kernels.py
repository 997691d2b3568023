"""The one way to call a value's methods as machine code on this processor."""

import functools
from collections.abc import Callable
from typing import Any

from karmed.compiler.mirror import mirror, shape
from karmed.compiler.primitives import pack
from karmed.compiler.spec import Spec

Kernel = Callable[..., Any]


class Kernels:
    """A value as it stands now. With `nogil`, other threads run while its methods do."""

    def __init__(self, spec: Spec, nogil: bool = False) -> None:
        self._mirror, self._nogil = mirror(spec), nogil
        self._shape, self._packed = shape(self._mirror), pack(self._mirror)
        self._compiled: dict[str, Kernel] = {}

    def get(self, method: str, *example: Any) -> Kernel:
        """The method, compiled for arguments of these types. Later calls must keep to them."""
        if method not in self._compiled:
            from karmed.compiler.backend import cpu

            entry = cpu.kernel(self._mirror, self._shape, method, example, self._nogil)
            self._compiled[method] = functools.partial(entry, self._packed)
        return self._compiled[method]

    def call(self, method: str, *arguments: Any) -> Any:
        return (self._compiled.get(method) or self.get(method, *arguments))(*arguments)
