"""A linear policy's state, with arms addressed by their place. It owns the memory."""

import copy
import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np

from karmed.checks import InputError
from karmed.checks.labels import Places
from karmed.compiler.kernels import Kernels
from karmed.compiler.primitives import Cells, aligned
from karmed.contexts.features import FIRST_FEATURE, INTERCEPT, MOST_COLUMNS, REWARD, Features
from karmed.engine.agent_kernels import ARMS, CHOICES, HEADER, KEY, REWARDS, WAITING
from karmed.engine.arm_table import Choices, new_key, rekey_on_fork, whole_if_so
from karmed.engine.contextual import ContextualTable
from karmed.engine.linear.kernels import LinearKernels
from karmed.engine.linear.layout import CHANCE, ERROR, NOISE, ORIGIN, SCALE, USED, parts
from karmed.policies.linear import Linear

MOST_CELLS = 2**26
MOST_LINEAR_ARMS = 100_000
NO_ROWS, NO_PLACES = np.zeros(0), np.zeros(0, np.int64)


class LinearState(NamedTuple):
    rewards: int
    entries: list[Any]
    arrays: dict[str, Cells]
    """What `layout.parts` gives."""

    @classmethod
    def blank(cls, policy: Linear, k: int) -> "LinearState":
        rules = rules_for(policy, k, FIRST_FEATURE)
        rules.begin(memory := np.zeros(rules.size), 0)
        return cls(0, [], parts(rules, memory))


def most_features(k: int) -> int:
    """Each arm keeps two matrices, with a row and a column for each feature."""
    return min(MOST_COLUMNS, math.isqrt(MOST_CELLS // (2 * k)) - 4)


def rules_for(policy: Linear, k: int, columns: int) -> LinearKernels:
    if k > MOST_LINEAR_ARMS:
        raise InputError(f"there are {k:,} arms, and {policy!r} may have {MOST_LINEAR_ARMS:,}")
    return LinearKernels(policy, k, -(-columns // 4) * 4)


_compiled = functools.lru_cache(256)(Kernels)


class LinearTable(ContextualTable):
    policy: Linear
    vocabulary: Features

    def __init__(self, policy: Linear, state: LinearState, choices: Choices | None = None) -> None:
        self.policy, self.vocabulary = policy, Features(state.entries)
        self.is_seeded = choices is not None
        header = state.rewards, 0, *(choices or Choices(new_key()))
        self._allocate(np.array(header), state.arrays, self.vocabulary.width)
        rekey_on_fork(self)

    def _allocate(self, header: Cells, arrays: dict[str, Cells], columns: int) -> None:
        """Lay what has been learnt out in new memory that has room for so many columns."""
        k, used = arrays["weights"].shape
        rules = rules_for(self.policy, k, max(columns, used))
        memory = aligned(rules.size)
        memory[:HEADER], memory[ARMS], memory[USED] = header, k, used
        for name, part in parts(rules, memory).items():
            part[...] = arrays[name]
        self._adopt(rules, memory)

    def _adopt(self, rules: LinearKernels, memory: Cells) -> None:
        self.rules, self.memory, self._kernels = rules, memory, _compiled(rules)
        self._room = rules.width - FIRST_FEATURE + 1  # In entries of the vocabulary.
        self._most, self._all = most_features(rules.k), np.arange(float(rules.k))
        self._place, self._reward = np.zeros(1, np.int64), np.zeros(1)
        # An agent's two calls go straight to their kernels, which saves a fifth of its step.
        self._select = self._kernels.get("select", memory, NO_ROWS, 0, NO_ROWS, NO_PLACES, NO_ROWS)
        self._update = self._kernels.get("update", memory, NO_ROWS, 0, NO_PLACES, NO_ROWS)

    def _make_room(self) -> None:
        if (columns := self.vocabulary.width) > self.rules.width:
            columns = max(columns, min(columns * 5 // 4, self._most))
            self._allocate(self.memory[:HEADER], self._parts(), columns)

    def _parts(self) -> dict[str, Cells]:
        return parts(self.rules, self.memory)

    def __len__(self) -> int:
        return self.rules.k

    @property
    def most(self) -> int:
        return self._most

    @property
    def choices(self) -> Choices:
        return Choices._make(map(int, self.memory[KEY:HEADER].tolist()))

    @property
    def rewards(self) -> int:
        return int(self.memory[REWARDS])

    def call(self, method: str, rows: Cells, *arguments: Any) -> Any:
        """Run a kernel on one row, or on several."""
        self._make_room()
        flat = rows if rows.ndim == 1 else rows.ravel()
        return self._kernels.call(method, self.memory, flat, rows.shape[-1] // 2, *arguments)

    def at(self, row: Cells) -> "LinearArms":
        return LinearArms(self, row)

    def choose(self, context: Any) -> int:
        row = self.vocabulary.row(context, self._most)
        if len(self.vocabulary.entries) > self._room:
            self._make_room()
        return self._select(self.memory, row, len(row) // 2, self._all, self._place, NO_ROWS)  # type: ignore[no-any-return]

    def learn(self, context: Any, place: int, reward: float, probability: float) -> None:
        row = self.vocabulary.row(context, self._most)
        if len(self.vocabulary.entries) > self._room:
            self._make_room()
        self._place[0], self._reward[0] = place, reward
        self._update(self.memory, row, len(row) // 2, self._place, self._reward)

    def select_each(self, rows: Cells, allowed: Places | None) -> Places:
        return self.select_rows(rows, len(rows), allowed)

    def select_rows(self, rows: Cells, n: int, allowed: Places | None) -> Places:
        """n choices: in one context, or in one each. Of none, it only works out the chances."""
        among = self._all if allowed is None else allowed.astype(np.float64)
        self.call("select", rows, among, places := np.empty(n, np.int64), NO_ROWS)
        return places if allowed is None else allowed[places]

    def select_with_chances(self, rows: Cells, allowed: Places) -> tuple[Places, Cells]:
        places, chances = np.empty(len(rows), np.int64), np.empty(len(rows))
        self.call("select", rows, allowed.astype(np.float64), places, chances)
        return allowed[places], chances

    def update_each(
        self, rows: Cells, places: Places, rewards: Cells, probabilities: Cells
    ) -> None:
        self.call("update", rows, places, rewards)

    def predict(self, rows: Cells) -> Cells:
        self.call("predict", rows, values := np.empty((len(rows), len(self))))
        return np.where(self._parts()["counts"] > 0, values, np.nan)

    def _averages(self) -> tuple[Cells, Cells]:
        """Each column's mean and standard deviation, over all arms' rewards."""
        moments = self._parts()["moments"]
        sums, squares = moments[:, INTERCEPT].sum(0), moments.diagonal(0, 1, 2).sum(0)
        means = sums / (rewards := sums[INTERCEPT] or 1.0)
        return means, np.sqrt(np.maximum(squares / rewards - means**2, 0.0))

    def values(self) -> Cells:
        learnt = self._parts()
        return learnt["columns"][ORIGIN, REWARD] + learnt["weights"] @ self._averages()[0]  # type: ignore[no-any-return]

    def counts(self) -> list[float]:
        return whole_if_so(self._parts()["counts"] * self.rules.faded(self.memory))

    def explanation(self) -> dict[str, Any]:
        learnt, (means, spreads) = self._parts(), self._averages()
        columns = FIRST_FEATURE + np.flatnonzero(learnt["columns"][SCALE, FIRST_FEATURE:])
        # Where every context has one of a feature's categories, only their differences are known.
        # So each one's weight is given as its difference from the average.
        contrasts = np.eye(len(means))
        for group in self.vocabulary.categories():
            if abs(means[group := group[group < len(means)]].sum() - 1) < 1e-9:
                contrasts[np.ix_(group, group)] -= means[group]
        weights = learnt["weights"] @ (contrasts := contrasts[columns]).T
        variances = ((contrasts @ learnt["covariances"]) * contrasts).sum(axis=2).clip(0.0)
        table = {
            "arm": np.arange(len(self)).repeat(len(columns)),
            "feature": np.tile([self.vocabulary.name_of(x) for x in columns.tolist()], len(self)),
            "weight": weights.ravel(),
            "error": np.sqrt(self.memory[NOISE] * variances).ravel(),
            "importance": (np.abs(weights) * spreads[columns]).ravel(),
        }
        order = np.lexsort((-table["importance"], table["arm"]))
        return {name: column[order] for name, column in table.items()}

    def state(self) -> LinearState:
        arrays = {name: part.copy() for name, part in self._parts().items()}
        return LinearState(self.rewards, list(self.vocabulary.entries), arrays)

    def twin(self, key: int | None = None) -> Self:
        (twin := copy.copy(self)).copy_from(self)
        twin.is_seeded, twin.memory[CHOICES:WAITING] = key is not None, 0
        twin.rekey(key)
        rekey_on_fork(twin)
        return twin

    def copy_from(self, twin: Self) -> None:
        (memory := aligned(twin.memory.size))[:] = twin.memory
        memory[KEY:HEADER] = self.choices
        self._adopt(twin.rules, memory)

    def rekey(self, key: int | None = None) -> None:
        self.memory[KEY] = new_key() if key is None else key

    def add_arm(self) -> None:
        arrays = self._parts()
        self._with_arms(
            {name: np.concatenate([x, np.zeros_like(x[:1])]) for name, x in _of_arms(arrays)}
        )
        if not self.policy.adapts:
            np.fill_diagonal(self._parts()["covariances"][-1], arrays["columns"][SCALE])
        elif self.rewards:
            self._kernels.call("refit", self.memory)

    def remove_arm(self, place: int) -> None:
        self._with_arms({name: np.delete(x, place, 0) for name, x in _of_arms(self._parts())})

    def _with_arms(self, arrays: dict[str, Cells]) -> None:
        self._allocate(self.memory[:HEADER], self._parts() | arrays, self.rules.width)

    def effort(self, rows: int) -> float:
        return rows * (10 + self.rules.width**2 / 300) + self.memory.size / 100

    def compile(self, whole: bool = False) -> None:
        if whole:
            self._kernels.get("refit", self.memory)


def _of_arms(arrays: dict[str, Cells]) -> list[tuple[str, Cells]]:
    return [(name, x) for name, x in arrays.items() if name not in ("scalars", "columns")]


class LinearArms:
    """The arms as they stand in one context."""

    def __init__(self, table: LinearTable, row: Cells) -> None:
        self._table, self._row = table, row

    def __len__(self) -> int:
        return len(self._table)

    def values(self) -> Cells:
        self._table.call("predict", self._row, values := np.empty((1, len(self))))
        return values[0]  # type: ignore[no-any-return]

    def counts(self) -> list[float]:
        return self._table.counts()

    def explain(self) -> list[dict[str, float]]:
        self._table.select_rows(self._row, 0, None)
        return [{"error": error} for error in self._work(ERROR, len(self)).tolist()]

    def wait_for(self, outstanding: int) -> None:
        self._table.memory[WAITING] = outstanding

    def chances(self, allowed: Places) -> Cells:
        self._table.select_rows(self._row, 0, allowed)
        return self._work(CHANCE, len(allowed))

    def select_many(self, n: int, allowed: Places | None = None) -> Places:
        return self._table.select_rows(self._row, n, allowed)

    def select_one(self, allowed: Places) -> int:
        return int(self.select_many(1, allowed)[0])

    def select_with_chance(self, allowed: Places) -> tuple[int, float]:
        places, chances = self._table.select_with_chances(self._row[None], allowed)
        return places.item(), chances.item()

    def rank(self, n: int, allowed: Places) -> Places:
        places = np.empty(n, np.int64)
        for turn in range(n):
            (places[turn],) = self._table.select_rows(NO_ROWS if turn else self._row, 1, allowed)
            allowed = allowed[allowed != places[turn]]
        return places

    def _work(self, row: int, n: int) -> Cells:
        return self._table.rules.work(self._table.memory, row)[:n].copy()
