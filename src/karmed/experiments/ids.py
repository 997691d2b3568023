"""A decision's id: a secret token, then its place in the log, which is no secret.

Carrying the place spares the database an index over random keys, which would slow as it grew.
"""

import os
import re

TOKEN_BYTES = 12
DIGITS = 2 * TOKEN_BYTES
PATTERN = re.compile(r"[0-9a-f]{36}")


_spare_tokens: list[str] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare_tokens.clear)


def new_token() -> str:
    """Tokens are drawn many at a time, since each draw is a call to the operating system."""
    while True:
        try:
            return _spare_tokens.pop()
        except IndexError:
            _spare_tokens.extend(new_tokens(64))


def new_tokens(n: int) -> list[str]:
    digits = os.urandom(n * TOKEN_BYTES).hex()
    return [digits[start : start + DIGITS] for start in range(0, len(digits), DIGITS)]


def make_id(seq: int, token: str) -> str:
    return token + (seq ^ int(token[:12], 16)).to_bytes(6).hex()


def split_id(text: object) -> tuple[int, str]:
    """The seq and the token. For what is not an id, the seq is 0, which no event has."""
    if not (isinstance(text, str) and PATTERN.fullmatch(text)):
        return 0, ""
    return int(text[DIGITS:], 16) ^ int(text[:12], 16), text[:DIGITS]
