"""What the two kinds of table that take contexts have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, Protocol, Self

import numpy as np

from karmed.checks import InputError
from karmed.checks.labels import Places
from karmed.compiler.primitives import Cells
from karmed.contexts.vocabulary import Vocabulary
from karmed.engine.arm_table import Choices
from karmed.policies.base import Policy


class InContext(Protocol):
    """The arms as they stand in one context. An `ArmTable` is one, and has these documented."""

    def __len__(self) -> int: ...

    def values(self) -> Cells: ...

    def counts(self) -> list[float]: ...

    def explain(self) -> list[dict[str, float]]: ...

    def wait_for(self, outstanding: int) -> None: ...

    def chances(self, allowed: Places) -> Cells: ...

    def select_one(self, allowed: Places) -> int: ...

    def select_many(self, n: int, allowed: Places | None = None) -> Places: ...

    def select_with_chance(self, allowed: Places) -> tuple[int, float]: ...

    def rank(self, n: int, allowed: Places) -> Places: ...


class ContextualTable:
    """It is used as an `ArmTable` is, but with contexts, or with their `rows` from its vocabulary.

    Twins share one vocabulary. Each makes room for new entries when it first meets them.
    """

    policy: Policy[Any]
    vocabulary: Vocabulary
    is_seeded: bool
    chooses: bool = True

    def __len__(self) -> int:
        raise NotImplementedError

    @property
    def most(self) -> int:
        """The most entries that the vocabulary may have."""
        raise NotImplementedError

    @property
    def choices(self) -> Choices:
        raise NotImplementedError

    @property
    def rewards(self) -> int:
        """How many have been learnt."""
        raise NotImplementedError

    def at(self, row: Cells) -> InContext:
        """The arms in a context, until the next call of any method."""
        raise NotImplementedError

    @contextmanager
    def glance(self, context: Any) -> Iterator[InContext]:
        """The same, to look at. A new context is forgotten afterwards."""
        with self.vocabulary.trial():
            yield self.at(self.vocabulary.row(context, self.most))

    def choose(self, context: Any) -> int:
        """One choice among all arms."""
        raise NotImplementedError

    def learn(self, context: Any, place: int, reward: float, probability: float) -> None:
        raise NotImplementedError

    def select_each(self, rows: Cells, allowed: Places | None) -> Places:
        """A choice for each row."""
        raise NotImplementedError

    def update_each(
        self, rows: Cells, places: Places, rewards: Cells, probabilities: Cells
    ) -> None:
        """Learn from all the rows or none. `probabilities` may be empty."""
        raise NotImplementedError

    def predict(self, rows: Cells) -> Cells:
        """Each arm's value, for each row. It is NaN where nothing is known of it."""
        raise NotImplementedError

    def values(self) -> Cells:
        """Each arm's estimate, averaged over the contexts that have been met."""
        raise NotImplementedError

    def counts(self) -> list[float]:
        """Each arm's count, over all contexts."""
        raise NotImplementedError

    def explanation(self) -> dict[str, Any]:
        """The columns of a table of what has been learnt. Its `arm` has places."""
        raise NotImplementedError

    def state(self) -> Any:
        raise NotImplementedError

    def twin(self, key: int | None = None) -> Self:
        raise NotImplementedError

    def copy_from(self, twin: Self) -> None:
        raise NotImplementedError

    def rekey(self, key: int | None = None) -> None:
        raise NotImplementedError

    def add_arm(self) -> None:
        raise NotImplementedError

    def remove_arm(self, place: int) -> None:
        raise NotImplementedError

    def effort(self, rows: int) -> float:
        """About how long it takes to copy it and learn so many rows, in rows of an `ArmTable`."""
        raise NotImplementedError

    def compile(self, whole: bool = False) -> None:
        """Do so now, and not in the first call. See `ArmTable.compile`."""

    def select(self, *_: Any) -> NoReturn:
        """An agent's quickest calls go straight to these two, so here they raise."""
        raise InputError(
            f"there is no context, and this {self.policy!r} chooses by one; pass context= to "
            "every call, and the same one to select and to update"
        )

    update = select


def groups(numbers: Any) -> Iterator[tuple[int, Places]]:
    """Each distinct number, and the places that have it, in order."""
    if not len(numbers):
        return iter(())
    narrow = numbers.astype(np.min_scalar_type(-1 - int(numbers.max())))  # It sorts faster.
    order = np.argsort(narrow, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(narrow[order])) + 1)
    return ((int(numbers[places[0]]), places) for places in parts)
