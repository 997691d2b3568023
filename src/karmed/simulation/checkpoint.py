"""Keeps a study's sums in a file, so that it can resume. docs/formats.md describes it."""

import json
import time
import zipfile
from typing import Any

import numpy as np

from karmed.checks import InputError
from karmed.checks.files import PathLike, checked_output, replacing
from karmed.simulation.identity import identity
from karmed.simulation.study import Study
from karmed.simulation.sums import Sums

FORMAT, VERSION = "karmed.checkpoint", 1
ARRAYS = ("means", "deviations", "regrets")


class Checkpoint:
    """`sums` has what earlier attempts finished: whole policies, and the first runs of the next."""

    def __init__(self, path: PathLike) -> None:
        self.path, self._due = checked_output(path), time.monotonic() + 1.0
        self.described: dict[str, Any] = {}
        self.sums: list[Sums] = []
        if not self.path.exists():
            return
        try:
            with self.path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
                header = json.loads(str(file["header"]))
                if header["format"] != FORMAT or header["version"] > VERSION:
                    raise KeyError("version")
                self.described = header["study"]
                for n, runs in enumerate(header["runs"]):
                    self.sums.append(Sums(runs, *(file[f"{name}_{n}"] for name in ARRAYS)))
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise InputError(
                f"{str(path)!r} is damaged, from a newer karmed, or not a checkpoint; "
                "give another path, or upgrade karmed"
            ) from None

    def claim(self, study: Study) -> None:
        """Refuse to go on, unless the file is this study's."""
        mine = identity(study)
        if self.described and (names := [x for x in mine if mine[x] != self.described.get(x)]):
            raise InputError(
                f"{str(self.path)!r} is the checkpoint of a different study, with other "
                f"{' and '.join(names)}; give another path, or delete it"
            )
        self.described = mine

    def keep(self, sums: list[Sums], at_once: bool = False) -> None:
        """Write the file, if enough time has passed to make that cheap."""
        if not sums or not (at_once or time.monotonic() > self._due):
            return
        start, runs = time.monotonic(), [one.runs for one in sums]
        header = {"format": FORMAT, "version": VERSION, "study": self.described, "runs": runs}
        arrays = {f"{x}_{n}": getattr(one, x) for n, one in enumerate(sums) for x in ARRAYS}
        with replacing(self.path) as file:
            np.savez(file, header=json.dumps(header), **arrays)
        self._due = time.monotonic() + max(1.0, 50 * (time.monotonic() - start))
