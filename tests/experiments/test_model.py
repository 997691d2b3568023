"""Workers do everything that they can, at random, and must agree with a plain model of the log."""

import copy
import random
from dataclasses import dataclass

import pytest
import stores

import karmed as ka
from karmed.experiments import sync
from karmed.experiments.stores import store as store_module

SEED = 0
ARMS, WINDOW = ["a", "b", "c"], 1050
POLICIES = [
    ka.EpsilonGreedy(0.5, step_size=0.25),
    ka.EpsilonGreedy(0.9, step_size=0.25),  # It learns like the first.
    ka.EpsilonGreedy(0.7, step_size=0.5, initial=2.0),
]


@dataclass
class Shown:
    id: str
    arm: str
    time: float
    reward: float | None = None


class Model:
    """The log as a list of decisions and changes to the arms. Values are worked out afresh."""

    def __init__(self, default):
        self.default, self.policy, self.history = default, POLICIES[0], []
        self.skew = 0

    @property
    def decisions(self):
        return [item for item in self.history if isinstance(item, Shown)]

    def learnt(self):
        """Each arm's value and count."""
        untried = self.policy.initial, 0
        arms = dict.fromkeys(ARMS, untried)
        for item in self.history:
            match item:
                case ("add", arm):
                    arms[arm] = untried
                case ("remove", arm):
                    del arms[arm]
                case _ if (reward := self.counted(item)) is not None:
                    value, count = arms[item.arm]
                    arms[item.arm] = value + self.policy.step_size * (reward - value), count + 1
        return arms

    def counted(self, shown):
        return self.default if shown.reward is None else shown.reward


class World:
    def __init__(self, store, default, seed, monkeypatch, folder):
        self.store, self.folder, self.rng = store, folder, random.Random(seed)
        self.clock, self.overtake = stores.Clock(store, monkeypatch), stores.Overtaker(monkeypatch)
        self.model, self.backups, self.ids = Model(default), [], []
        self.workers = [self.create() for _ in range(3)]
        self.outcomes = set()

    def create(self, name="e"):
        default = self.model.default
        return ka.Experiment.create(
            name, ARMS, POLICIES[0], default_reward=default, window=WINDOW, store=self.store
        )

    @property
    def now(self):
        return self.clock.now + self.model.skew

    def decide(self, worker):
        n = self.rng.choice([1, 1, 1, 2, 12])
        for decision in worker.decide_many(n) if n > 1 else [worker.decide()]:
            assert decision.arm in self.model.learnt()
            self.model.history.append(Shown(decision.id, decision.arm, self.now))
            self.ids.append(decision.id)

    def reward(self, worker):
        """Some are late, some are repeats, and some are for decisions that a restore has lost."""
        recent = self.ids[-self.rng.choice([3, 15, 60]) :]
        ids = self.rng.sample(recent, min(self.rng.choice([1, 1, 3]), len(recent)))
        rewards = {id: self.rng.choice([1.0, 1.0, 1.0, 0.1 + 0.2]) for id in ids}
        try:
            worker.reward_many(rewards)
            outcome = None
        except ka.InputError as error:
            outcome = type(error)
        known = {shown.id: shown for shown in self.model.decisions}
        faults = (self.fault(known.get(id), reward) for id, reward in rewards.items())
        assert outcome is next(filter(None, faults), None)
        self.outcomes.add(outcome)
        for id, reward in rewards.items() if outcome is None else ():
            known[id].reward = reward

    def fault(self, shown, reward):
        if shown is None:
            return ka.UnknownDecisionError
        if shown.reward is not None:
            return ka.ConflictingRewardError if shown.reward != reward else None
        return ka.WindowClosedError if self.now - shown.time > WINDOW else None

    def add_arm(self, worker):
        worker.add_arm(arm := self.rng.choice("abcde"))
        if arm not in self.model.learnt():
            self.model.history.append(("add", arm))

    def remove_arm(self, worker):
        try:
            worker.remove_arm(arm := self.rng.choice("abcde"))
        except ka.InputError:
            assert arm not in self.model.learnt() or len(self.model.learnt()) == 1
        else:
            self.model.history.append(("remove", arm))

    def set_policy(self, worker):
        worker.set_policy(policy := self.rng.choice(POLICIES))
        self.model.policy = policy

    def wait(self, _):
        self.clock.move(self.rng.choice([100, 300, 2000]))

    def set_clock_back(self, worker):
        """The decisions on either side of the step are what tell the log of it."""
        self.decide(worker)
        self.clock.move(-5000)
        self.model.skew += 5000
        self.decide(worker)

    def race(self, worker):
        """Another worker gets in between this one's choice and its commit."""
        other = self.rng.choice([x for x in self.workers if x is not worker])
        writes = [self.decide, self.reward, self.add_arm, self.remove_arm, self.set_policy]
        action = self.rng.choice([*writes, self.reward, self.wait, self.restore])
        self.overtake(lambda: action(other))
        self.rng.choice([*writes[:4], self.decide, self.reward])(worker)
        self.overtake(None)

    def reopen(self, worker):
        if self.rng.random() < 0.5:
            worker.close()
        self.workers[self.workers.index(worker)] = ka.Experiment.open("e", self.store)

    def damage_snapshot(self, worker):
        stores.sql(
            self.store, "UPDATE karmed_experiments SET snapshot = replace(snapshot, '1', '2')"
        )
        self.reopen(worker)

    def back_up(self, worker):
        self.decide(worker)
        if self.rng.random() < 0.5:
            backup = stores.dump(self.store)
        else:
            ka.Experiment.backup(backup := self.folder / f"{len(self.backups)}.db", self.store)
        self.backups.append((backup, copy.deepcopy(self.model), self.clock.now))

    def restore(self, _):
        if self.backups:
            backup, model, then = self.rng.choice(self.backups[-2:])
            if isinstance(backup, dict):
                stores.load(self.store, backup)
            else:
                ka.Experiment.restore(backup, self.store)
            self.model = copy.deepcopy(model)
            self.clock.move(max(then - self.clock.now, 0))

    def make_again(self, _):
        """Another experiment takes this one's id, and is of the same size."""
        stores.load(self.store, {"karmed_experiments": [], "karmed_events": []})
        self.create("other").decide_many(len(self.model.history))
        self.model = Model(self.model.default)
        self.create()

    def check(self):
        model, learnt = self.model, self.model.learnt()
        for worker in self.workers:
            assert worker.values == {arm: value for arm, (value, _) in learnt.items()}
            assert worker.counts == {arm: count for arm, (_, count) in learnt.items()}
            assert (worker.arms, worker.policy) == (list(learnt), model.policy)
        log = self.rng.choice(self.workers).log()
        rewards = [None if reward != reward else reward for reward in log.reward]
        assert list(zip(log.id, log.arm, rewards, strict=True)) == [
            (x.id, x.arm, model.counted(x) if self.now - x.time > WINDOW else x.reward)
            for x in model.decisions
        ]


WEIGHTS = {
    World.decide: 22,
    World.reward: 26,
    World.wait: 8,
    World.race: 14,
    World.add_arm: 3,
    World.remove_arm: 3,
    World.set_policy: 5,
    World.reopen: 5,
    World.back_up: 3,
    World.restore: 3,
    World.set_clock_back: 1,
    World.damage_snapshot: 1,
    World.make_again: 0.4,
}


@pytest.mark.parametrize("store", ["sqlite", "postgres", "pgbouncer"], indirect=True)
@pytest.mark.parametrize(("default", "settle_every"), [(0.0, 60), (None, 3)])
@pytest.mark.usefixtures("seeded")
def test_every_worker_agrees_with_the_model(store, default, settle_every, monkeypatch, tmp_path):
    monkeypatch.setattr(store_module, "PAGE", 7)
    monkeypatch.setattr(sync, "SNAPSHOT_EVERY", -25)  # Each arm adds 10.
    monkeypatch.setattr(sync, "SETTLE_EVERY", settle_every)
    monkeypatch.setattr(sync, "IDLE_BACKLOG", 4)
    world = World(store, default, SEED, monkeypatch, tmp_path)
    for _ in range(150):
        # A step has several actions, so that workers also act on a state that is out of date.
        for action in world.rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=3):
            action(world, world.rng.choice(world.workers))
        world.check()
    assert len(world.outcomes) == 4
