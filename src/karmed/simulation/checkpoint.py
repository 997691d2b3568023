"""Keeps a study's sums in a file, so that it can resume. docs/formats.md describes it."""

import json
import time
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np

from karmed.checks import InputError
from karmed.checks.files import PathLike, checked_output, replacing
from karmed.simulation.identity import identity
from karmed.simulation.study import Study
from karmed.simulation.sums import Sums

FORMAT, VERSION = "karmed.checkpoint", 2


class Checkpoint:
    """`sums` has the first runs of some policies, by their places, from earlier attempts."""

    def __init__(self, path: PathLike) -> None:
        self.path, self._due = checked_output(path), time.monotonic() + 1.0
        self.described: dict[str, Any] = {}
        self.sums: dict[int, Sums] = {}
        self.revisions: list[int] = []
        self.keeps_early_steps = True
        if not self.path.exists():
            return
        try:
            with self.path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
                header = json.loads(str(file["header"]))
                if header["format"] != FORMAT or header["version"] > VERSION:
                    raise KeyError("version")
                self.described = {"batch": 1} | header["study"]
                is_first = header["version"] == 1
                self.keeps_early_steps = not is_first and header["keeps_early_steps"]
                self.revisions = [1] * len(header["runs"]) if is_first else header["revisions"]
                for n, runs in enumerate(header["runs"]):
                    if runs:
                        self.sums[n] = Sums.of_file(file, n, runs)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise InputError(
                f"{str(path)!r} is damaged, from a newer karmed, or not a checkpoint; "
                "give another path, or upgrade karmed"
            ) from None

    def claim(self, study: Study) -> Study:
        """The study as it is to go on, unless the file is another's.

        A policy whose rules have changed since the file was written starts its runs again.
        """
        mine = identity(study)
        if self.described and (names := [x for x in mine if mine[x] != self.described.get(x)]):
            raise InputError(
                f"{str(self.path)!r} is the checkpoint of a different study, with other "
                f"{' and '.join(names)}; give another path, or delete it"
            )
        revisions = [policy.revision for policy in study.policies.values()]
        self.sums = {n: x for n, x in self.sums.items() if self.revisions[n] == revisions[n]}
        self.described, self.revisions = mine, revisions
        return replace(study, keeps_early_steps=self.keeps_early_steps)

    def keep(self, sums: dict[int, Sums], at_once: bool = False) -> None:
        """Write the file, if enough time has passed to make that cheap."""
        if not sums or not (at_once or time.monotonic() > self._due):
            return
        start = time.monotonic()
        runs = [sums[n].runs if n in sums else 0 for n in range(len(self.revisions))]
        header = {"format": FORMAT, "version": VERSION, "study": self.described, "runs": runs}
        header |= {"revisions": self.revisions, "keeps_early_steps": self.keeps_early_steps}
        arrays = {name: x for n, one in sums.items() for name, x in one.arrays(n).items()}
        with replacing(self.path) as file:
            np.savez(file, header=json.dumps(header), **arrays)
        self._due = time.monotonic() + max(1.0, 50 * (time.monotonic() - start))
