"""`read_log`: a file or a frame in, a checked log out."""

import os
import zlib
from pathlib import Path
from typing import Any

import pyarrow as pa

from karmed.checks import InputError, shown
from karmed.checks.files import checked_input
from karmed.logs import LogKeeper
from karmed.logs.log import Log
from karmed.logs.reading.converter import Converter
from karmed.logs.reading.sources import opened
from karmed.progress import progress_bar

NOT_UNICODE = "its text is not Unicode; save it as UTF-8, or pass encoding= (--encoding cp1252)"


def read_log(
    source: Any,
    *,
    arm: str | None = None,
    reward: str | None = None,
    propensity: str | None = None,
    time: str | None = None,
    trials: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a log of what was shown and what it earned.

    `source` is a path (CSV, TSV, JSON Lines, any of them gzipped, Parquet or xlsx), "-" for
    standard input, a pandas or Polars frame, or an `Experiment`. Columns are found by their usual
    names, unless `arm`, `reward`, `propensity` and `time` name them; "" leaves one out. With
    `trials`, each row is a total: so many successes in so many trials.

    `day_first` and `decimal` ("." or ",") are needed only where the file cannot tell, and
    `encoding` only for text that is not Unicode.

    >>> import io
    >>> read_log(io.StringIO("Variant;Click\\n007;yes\\nNA;0,5\\n")).to_frame()
       arm  reward
    0  007     1.0
    1   NA     0.5
    """
    if isinstance(source, Log):
        return source
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is {shown(decimal)}; it must be '.' or ','")
    if isinstance(source, LogKeeper):
        source = source.log()
    if isinstance(source, str | os.PathLike):
        checked_input(os.path.expanduser(source))  # noqa: PTH111 (A Path would tidy up a URL.)
    source = Path(source) if isinstance(source, os.PathLike) else source
    name = repr(str(source)) if isinstance(source, str | Path) else "the log"
    wanted = {
        "arm": arm,
        "reward": reward,
        "propensity": propensity,
        "time": time,
        "trials": trials,
    }
    try:
        with opened(source, wanted, encoding) as table, progress_bar("Reading") as show:
            converter = Converter(table, day_first, decimal)
            for done in converter.run():
                show(done)
            return converter.finish()
    except (ValueError, LookupError, EOFError, zlib.error, pa.ArrowException) as error:
        reason = str(error)
        if isinstance(error, UnicodeError) or "invalid UTF8" in reason:
            reason = NOT_UNICODE
        raise InputError(f"cannot read {name}: {reason}") from None
