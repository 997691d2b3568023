"""Imports of what only an extra installs."""

import contextlib
from collections.abc import Iterator


class MissingExtraError(ImportError):
    """A feature was used without the extra that it needs."""


@contextlib.contextmanager
def needing(extra: str) -> Iterator[None]:
    """Make a failed import inside the block name the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs karmed's {extra!r} extra, and {error.name} is missing; in karmed's "
            f'folder, run: pip install ".[{extra}]"'
        ) from None
