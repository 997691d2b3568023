"""What an experiment should do, as plainly as it can be said. Everything is worked out afresh."""

from dataclasses import dataclass, field

import karmed as ka

ARMS, WINDOW, RANGE = ["a", "b", "c"], 1050, (0, 3)


@dataclass
class Paid:
    time: float
    amount: float
    total: float
    is_final: bool
    window: float
    """The widest that there has been since."""
    event: str | None = None


@dataclass
class Shown:
    id: str
    arm: str
    time: float
    unit: str | None = None
    paid: list = field(default_factory=list)
    is_purged: bool = False
    forgotten: list = field(default_factory=list)
    """What had been paid when it was last purged."""

    def in_time(self, paid):
        return paid.time - self.time <= paid.window

    @property
    def timely(self):
        return [paid for paid in (*self.forgotten, *self.paid) if self.in_time(paid)]

    @property
    def reward(self):
        return self.timely[-1].total if self.timely else None


class Model:
    """The log is a list of decisions and of changes to the arms."""

    def __init__(self, default, policy):
        self.default, self.policy, self.window, self.history = default, policy, WINDOW, []
        self.paused, self.pinned, self.shipped, self.verdict, self.skew = set(), None, None, None, 0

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
                case Shown() if (reward := self.counted(item)) is not None:
                    value, count = arms[item.arm]
                    arms[item.arm] = value + self.policy.step_size * (reward - value), count + 1
        return arms

    def counted(self, shown):
        return self.default if shown.reward is None else shown.reward

    def offered(self):
        return {self.shipped} if self.shipped else set(self.learnt()) - self.paused

    def shares(self):
        """Those of the arms that new decisions may have; None for any that the policy gives."""
        if not (self.shipped or self.pinned):
            return dict.fromkeys(self.offered())
        weights = {x: 1 if self.shipped else self.pinned.get(x, 0) for x in self.offered()}
        return {arm: weight / sum(weights.values()) for arm, weight in weights.items() if weight}

    def of_unit(self, unit):
        return [shown for shown in self.decisions if shown.unit == unit]

    def kept_by(self, unit):
        for shown in self.of_unit(unit)[-1:]:
            since = self.history[self.history.index(shown) :]
            if shown.arm in self.offered() and not {("remove", shown.arm), "finish"} & {
                x for x in since if not isinstance(x, Shown)
            }:
                return shown
        return None

    def is_closed(self, shown, now):
        return shown.is_purged or now - shown.time > self.window

    def pay(self, shown, amount, now, is_final, event=None, others=()):
        """Take a reward or an amount, and return the kind of error that it meets, if any."""
        if shown is None or (shown.is_purged and not shown.unit):
            return ka.UnknownDecisionError
        last = shown.paid[-1] if shown.paid else None
        for owner, paid in (
            (x, y) for x in self.decisions for y in x.paid if event and y.event == event
        ):
            if owner not in (shown, *others) or paid.amount != amount:
                return ka.ConflictingRewardError
            return None if owner.in_time(paid) else ka.WindowClosedError
        if last and is_final and not shown.in_time(last):
            return ka.WindowClosedError
        if last and (is_final or last.is_final):
            is_repeat = is_final and last.is_final and last.total == amount
            return None if is_repeat else ka.ConflictingRewardError
        if not RANGE[0] <= (total := (last.total if last else 0) + amount) <= RANGE[1]:
            return ka.InputError
        window = -1 if shown.is_purged else self.window
        shown.paid.append(Paid(now, amount, total, is_final, window, event))
        return ka.WindowClosedError if self.is_closed(shown, now) else None

    def set_window(self, window):
        self.window = window
        for paid in (paid for x in self.decisions if not x.is_purged for paid in x.paid):
            paid.window = max(paid.window, window)

    def purge(self, before, now):
        old = [
            x
            for x in self.decisions
            if x.time < before and not x.is_purged and self.is_closed(x, now)
        ]
        for shown in old:
            shown.is_purged = True
        for shown in (x for x in self.decisions if x.is_purged and old):
            shown.forgotten, shown.paid = shown.forgotten + shown.paid, []
        return len(old)

    def statuses(self, now):
        statuses, is_held = [], False
        for shown in self.decisions:
            is_final = self.is_closed(shown, now) or any(x.is_final for x in shown.timely)
            is_held = not is_final or (is_held and self.default is not None)
            statuses.append(
                "pending" if is_held else "uncounted" if self.counted(shown) is None else "settled"
            )
        return statuses
