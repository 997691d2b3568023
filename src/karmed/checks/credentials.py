"""Spots a database's address given where something else is wanted, so that it is never shown."""

import re

# Each repeat is bounded, so that a long text is searched in linear time.
PASSWORD = re.compile(
    r"""postgres(ql)?(\+\w{1,20})?:/                  # Our own kind of URL, however it goes on.
    | :/[^\s:@]{0,200}:\S{0,500}@                     # scheme://user:password@
    | \w:[^\s/\\]{1,200}@[\w.-]{1,200}(:\d|/)         # user:password@host/database
    | (password|passwd|pwd)(\s{0,9}=|["']\s{0,9}[:=]) # A connection string, or JSON.
    """,
    re.IGNORECASE | re.VERBOSE,
)
ADDRESS = re.compile(
    r"""\w\w:/                                        # A scheme, which is longer than a drive.
    | ^[^\s/:@]{1,200}:(?![/\\])\S{0,500}@            # user:password@host
    | ^\W*jdbc:
    | ^\W*(host|server|dbname|data\ source)\s*=[^/]*[;\s]
    """,
    re.IGNORECASE | re.VERBOSE,
)


def has_password(text: str) -> bool:
    """Whether the text looks as if it may hold a password.

    >>> has_password("jdbc:postgresql://me:secret@db/shop"), has_password("https://example.com/a")
    (True, False)
    """
    return bool(PASSWORD.search(text))


def is_address(text: str) -> bool:
    """Whether the text looks more like a URL or a connection string than like a file's path.

    >>> is_address("Host=db;Username=me"), is_address("me:secret@db/shop"), is_address("a/b.db")
    (True, True, False)
    """
    return has_password(text) or bool(ADDRESS.search(text))
