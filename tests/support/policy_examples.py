"""One setting of every exported policy."""

import dataclasses

from karmed.notation import POLICIES


def optimism(value, count, step):
    return value + (step / 100) ** 0.5 / count


REQUIRED = {"temperature": 0.2, "gamma": 0.2, "pulls": 5, "score": optimism}


def example(kind):
    missing = (f.name for f in dataclasses.fields(kind) if f.default is dataclasses.MISSING)
    return kind(**{name: REQUIRED[name] for name in missing})


EVERY_POLICY = list(map(example, POLICIES.values()))
