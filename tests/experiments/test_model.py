"""Workers do everything that they can, at random, and must agree with a plain model of the log."""

import copy
import random
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pytest
import stores
from experiment_model import ARMS, RANGE, WINDOW, Model, Shown

import karmed as ka
from karmed.experiments import overview, summarising, summary, sync
from karmed.experiments.stores import store as store_module
from karmed.experiments.stores import upkeep

SEED = 0
POLICIES = [
    ka.EpsilonGreedy(0.5, step_size=0.25),
    ka.EpsilonGreedy(0.9, step_size=0.25),  # It learns like the first.
    ka.EpsilonGreedy(0.7, step_size=0.5, initial=2.0),
]


def outcome_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except ka.InputError as error:
        return type(error)
    return None


class World:
    def __init__(self, store, default, seed, monkeypatch, folder):
        self.store, self.folder, self.rng = store, folder, random.Random(seed)
        self.clock, self.overtake = stores.Clock(store, monkeypatch), stores.Overtaker(monkeypatch)
        self.model, self.backups, self.ids = Model(default, POLICIES[0]), [], []
        self.workers = [self.create() for _ in range(3)]
        self.outcomes = set()

    def create(self, name="e"):
        default = self.model.default
        return ka.Experiment.create(
            name,
            ARMS,
            POLICIES[0],
            default_reward=default,
            window=WINDOW,
            store=self.store,
            reward_range=RANGE,
        )

    @property
    def now(self):
        return self.clock.now + self.model.skew

    def shown(self, decision, unit=None):
        share = self.model.shares()[decision.arm]
        assert share is None or decision.probability == pytest.approx(share)
        assert decision.id not in self.ids
        self.model.history.append(Shown(decision.id, decision.arm, self.now, unit))
        self.ids.append(decision.id)

    def decide(self, worker):
        n = self.rng.choice([1, 1, 1, 2, 12])
        for decision in worker.decide_many(n) if n > 1 else [worker.decide()]:
            self.shown(decision)

    def unit(self):
        """Most are recent, and some come back much later."""
        return str(
            self.rng.choice([len(self.ids) // 25, len(self.ids) // 9, self.rng.randrange(4)])
        )

    def decide_for(self, worker):
        units = [self.unit() for _ in range(self.rng.choice([1, 1, 3]))]
        decisions = worker.decide_many(units=units) if units[1:] else [worker.decide(unit=units[0])]
        for unit, decision in zip(units, decisions, strict=True):
            if kept := self.model.kept_by(unit):
                assert (decision.id, decision.arm) == (kept.id, kept.arm)
            else:
                self.shown(decision, unit)

    def some_ids(self):
        """Some are late, some are repeats, and some are of decisions that a restore has lost."""
        recent = self.ids[-self.rng.choice([3, 15, 60]) :]
        return self.rng.sample(recent, min(self.rng.choice([1, 1, 3]), len(recent)))

    def pay(self, model, id, amount, **options):
        shown = next((x for x in model.decisions if x.id == id), None)
        self.outcomes.add(fault := model.pay(shown, amount, self.now, **options))
        return fault

    def reward(self, worker):
        rewards = {id: self.rng.choice([1.0, 1.0, 1.0, 0.1 + 0.2]) for id in self.some_ids()}
        if self.rng.random() < 0.3:
            refused = {row: type(error) for row, error in worker.try_rewards(rewards)}
            faults = [self.pay(self.model, *pair, is_final=True) for pair in rewards.items()]
            assert refused == {row: fault for row, fault in enumerate(faults) if fault}
            return
        outcome, trial = outcome_of(worker.reward_many, rewards), copy.deepcopy(self.model)
        faults = [self.pay(trial, *pair, is_final=True) for pair in rewards.items()]
        assert outcome is next(filter(None, faults), None)
        for pair, fault in zip(rewards.items(), faults, strict=True):
            if outcome is fault and outcome in (None, ka.WindowClosedError):
                self.pay(self.model, *pair, is_final=True)

    def add_reward(self, worker):
        rows = []
        for id in self.some_ids():
            event = self.rng.choice([None, f"e{len(self.ids) // 4}", f"e{len(self.ids)}"])
            owner = (id, None) if self.rng.random() < 0.4 else (None, self.unit())
            rows += [
                (self.rng.choice([1.0, 1.0, 1.0, 0.25, -1.0]), *owner, event)
            ] * self.rng.choice([1, 1, 2])
        amounts, ids, units, events = list(zip(*rows, strict=True)) or [()] * 4
        strangers = {unit for unit in units if unit and not self.model.of_unit(unit)}
        if len(rows) == 1:
            refused = {
                0: outcome_of(
                    worker.add_reward, *amounts, id=ids[0], unit=units[0], event=events[0]
                )
            }
        else:
            refusals = worker.try_add_rewards(amounts, ids=ids, units=units, events=events)
            refused = {row: type(error) for row, error in refusals}
        for row, (amount, id, unit, event) in enumerate(rows):
            if unit in strangers and refused.get(row) is ka.UnknownDecisionError:
                continue  # In a race, it may be given a decision after it has been refused.
            earlier = self.model.of_unit(unit) if unit else []
            id = earlier[-1].id if earlier else id
            fault = self.pay(self.model, id, amount, is_final=False, event=event, others=earlier)
            assert refused.get(row) is fault

    def erase(self, worker):
        unit = self.unit()
        assert worker.erase_unit(unit) == len(self.model.of_unit(unit))
        for shown in self.model.of_unit(unit):
            shown.unit = "erased"

    def is_needed(self, arm):
        return set(self.model.shares()) == {arm}

    def add_arm(self, worker):
        fault, model = outcome_of(worker.add_arm, arm := self.rng.choice("abcde")), self.model
        assert bool(fault) == bool(model.shipped and arm not in model.learnt())
        if not fault and arm not in model.learnt():
            model.history.append(("add", arm))

    def remove_arm(self, worker):
        fault, model = outcome_of(worker.remove_arm, arm := self.rng.choice("abcde")), self.model
        assert bool(fault) == bool(
            model.shipped or arm not in model.learnt() or self.is_needed(arm)
        )
        if not fault:
            model.history.append(("remove", arm))
            model.paused.discard(arm)
            (model.pinned or {}).pop(arm, None)

    def pause_or_resume(self, worker):
        pauses, arm = self.rng.random() < 0.4, self.rng.choice("abcde")
        fault, model = outcome_of(worker.pause if pauses else worker.resume, arm), self.model
        is_barred = pauses != (arm in model.paused) and (model.shipped or self.is_needed(arm))
        assert bool(fault) == bool(arm not in model.learnt() or is_barred)
        if not fault:
            (model.paused.add if pauses else model.paused.discard)(arm)

    def pin_or_unpin(self, worker):
        if not self.model.shipped:
            first, *others = self.rng.sample(
                sorted(self.model.offered()), len(self.model.offered())
            )
            shares = {first: 0.75, others[0]: 0.25} if others and not self.model.pinned else None
            worker.pin(shares) if shares else worker.unpin()
            self.model.pinned = shares

    def set_policy(self, worker):
        fault, model = (
            outcome_of(worker.set_policy, policy := self.rng.choice(POLICIES)),
            self.model,
        )
        is_purged = any(shown.is_purged for shown in model.decisions)
        is_barred = model.shipped or (is_purged and policy.step_size != model.policy.step_size)
        assert bool(fault) == bool(policy != model.policy and is_barred)
        model.policy = model.policy if fault else policy

    def set_window(self, worker):
        fault = outcome_of(worker.set_window, window := self.rng.choice([250, WINDOW, 2550]))
        assert bool(fault) == bool(self.model.shipped and window != self.model.window)
        if not fault:
            self.model.set_window(window)

    def purge(self, worker):
        before = self.now - self.rng.choice([-50, 2050, 5050])
        assert worker.purge(datetime.fromtimestamp(before, UTC)) == self.model.purge(
            before, self.now
        )

    def finish(self, worker):
        if not self.model.shipped:
            self.model.verdict = repr(ka.compare(worker))
            worker.finish(arm := self.rng.choice(list(self.model.learnt())))
            self.model.shipped = arm
            self.model.history.append("finish")

    def delete(self, worker):
        worker.delete()
        self.model, self.backups = Model(self.model.default, POLICIES[0]), []
        stragglers, self.workers = self.workers, [self.create() for _ in range(3)]
        for straggler in stragglers:
            with pytest.raises(ka.StoreError, match="has been deleted"):
                self.rng.choice(
                    [straggler.decide, straggler.log, partial(straggler.decide, unit=0)]
                )()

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
        writes = [self.decide, self.decide_for, self.reward, self.add_reward]
        changes = [self.add_arm, self.remove_arm, self.pause_or_resume, self.set_window]
        others = [self.set_policy, self.pin_or_unpin, self.wait, self.restore]
        first = self.rng.choice([*writes, *writes, *changes])
        action = self.rng.choice([first, first, first, *writes, *changes, *others])
        state = self.rng.getstate()

        def alike():
            """Often it is the very same call, on the same units and events."""
            if action == first:
                self.rng.setstate(state)
            action(other)

        self.overtake(alike)
        first(worker)
        self.overtake(None)

    def reopen(self, worker):
        if self.rng.random() < 0.5:
            worker.close()
        self.workers[self.workers.index(worker)] = ka.Experiment.open("e", self.store)

    def damage_snapshot(self, worker):
        stores.sql(
            self.store, "UPDATE karmed_experiments SET snapshot = replace(snapshot, '1', '2')"
        )
        stores.sql(self.store, "UPDATE karmed_summaries SET summary = replace(summary, '1', '2')")
        self.reopen(worker)

    def back_up(self, worker):
        self.decide(worker)
        if self.rng.random() < 0.5:
            backup = stores.dump(self.store)
        else:
            ka.Experiment.backup(backup := self.folder / f"{len(self.ids)}.db", self.store)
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
        if stores.sql(self.store, "SELECT 1 FROM karmed_experiments WHERE definition = ''"):
            self.backups = []  # In these, the id that is about to be used again is a deleted one's.
        stores.load(self.store, {"karmed_experiments": [], "karmed_events": []})
        self.create("other").decide_many(len(self.model.history))
        self.model = Model(self.model.default, POLICIES[0])
        self.create()

    def check(self):
        model, learnt = self.model, self.model.learnt()
        for worker in self.workers:
            assert worker.values == {arm: value for arm, (value, _) in learnt.items()}
            assert worker.counts == {arm: count for arm, (_, count) in learnt.items()}
            assert (worker.arms, worker.policy) == (list(learnt), model.policy)
        worker, statuses = self.rng.choice(self.workers), model.statuses(self.now)
        assert (set(worker.paused), worker.pinned, worker.shipped) == (
            model.paused,
            model.pinned,
            model.shipped,
        )
        log = worker.log().replace({np.nan: None})
        units = [unit and unit.partition("-")[0] for unit in log.unit]
        assert list(zip(log.id, log.arm, log.reward, log.status, units, strict=True)) == [
            (
                x.id,
                x.arm,
                model.counted(x) if model.is_closed(x, self.now) else x.reward,
                status,
                x.unit,
            )
            for x, status in zip(model.decisions, statuses, strict=True)
            if not x.is_purged
        ]
        if self.rng.random() < 0.25:
            self.check_status(worker.status(), statuses)

    def check_status(self, found, statuses):
        model, table = self.model, found.table.set_index("arm")
        late = Counter()
        for shown in model.decisions:
            late[shown.arm] += len(shown.forgotten) + len(shown.paid) - len(shown.timely)
        assert (found.decisions, +Counter(table.late.to_dict())) == (len(statuses), +late)
        assert model.verdict in (None, repr(found.verdict))
        if model.default is None and "pending" in statuses:
            return  # A block with a sum that may yet grow holds up the others' rewards.
        for arm, row in table.iterrows():
            pairs = [
                pair for pair in zip(model.decisions, statuses, strict=True) if pair[0].arm == arm
            ]
            rewards = [model.counted(shown) for shown, status in pairs if status == "settled"]
            assert (row["count"], row.pending) == (
                len(rewards),
                [y for _, y in pairs].count("pending"),
            )
            assert not rewards or row["mean"] == pytest.approx(np.mean(rewards))


WEIGHTS = {
    World.decide: 14,
    World.decide_for: 14,
    World.reward: 18,
    World.add_reward: 20,
    World.wait: 8,
    World.race: 20,
    World.add_arm: 3,
    World.remove_arm: 2,
    World.pause_or_resume: 4,
    World.pin_or_unpin: 2,
    World.set_policy: 4,
    World.set_window: 2,
    World.purge: 1.5,
    World.erase: 1,
    World.reopen: 5,
    World.back_up: 3,
    World.restore: 3,
    World.set_clock_back: 1,
    World.damage_snapshot: 1,
    World.make_again: 0.3,
    World.delete: 0.4,
    World.finish: 0.3,
}


@pytest.mark.parametrize("store", ["sqlite", "postgres", "pgbouncer"], indirect=True)
@pytest.mark.parametrize(("default", "settle_every"), [(0.0, 60), (None, 3)])
@pytest.mark.usefixtures("seeded")
def test_every_worker_agrees_with_the_model(store, default, settle_every, monkeypatch, tmp_path):
    monkeypatch.setattr(store_module, "PAGE", 7)
    monkeypatch.setattr(sync, "SNAPSHOT_EVERY", -25)  # Each arm adds 10.
    monkeypatch.setattr(sync, "SETTLE_EVERY", settle_every)
    monkeypatch.setattr(sync, "IDLE_BACKLOG", 4)
    monkeypatch.setattr(summarising, "EVERY", 16)
    monkeypatch.setattr(summary, "MOST_BLOCKS", 8)
    monkeypatch.setattr(summary, "LEAST_ROWS", 1)
    monkeypatch.setattr(overview, "RECENT", 20)
    monkeypatch.setattr(upkeep, "SWEPT", 30)
    world = World(store, default, SEED, monkeypatch, tmp_path)
    for _ in range(150):
        # A step has several actions, so that workers also act on a state that is out of date.
        for action in world.rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=3):
            action(world, world.rng.choice(world.workers))
        world.check()
    assert len(world.outcomes) == 5
