"""Opens compressed files, and refuses those that expand far more than any log does."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from karmed.checks import InputError

FREE_BYTES, MOST_EXPANSION = 2**26, 200


class Borrowed(io.RawIOBase):
    """A file that stays open when its reader closes. `check` is told how much has been read."""

    def __init__(self, file: Any, check: Callable[[int], object] = int) -> None:
        self._file, self._check, self.size = file, check, 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        content: bytes = self._file.read(size)
        self.size += len(content)
        self._check(self.size)
        return content


def unpacked(unpack: Callable[[Any], Any], file: Any, outer_size: int) -> Borrowed:
    """Its expansion is judged by the part that has been read, so a refusal comes early."""
    packed = Borrowed(file)
    return Borrowed(
        unpack(packed), lambda size: check_expansion(min(packed.size, outer_size), size)
    )


def check_expansion(packed_size: float, size: int) -> None:
    if size > FREE_BYTES + MOST_EXPANSION * packed_size:
        raise InputError(
            f"it expands to over {MOST_EXPANSION} times its size, which is the limit; if it is "
            "truly a log, unpack it first"
        )


UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}


def unpacker(head: bytes) -> Callable[[Any], Any] | None:
    return next((opener for magic, opener in UNPACKERS.items() if head.startswith(magic)), None)
