"""The simulator's speed rests on its loops over lanes becoming vector instructions."""

import math
import platform
import re

import pytest

import karmed as ka
from karmed.compiler.backend import cpu
from karmed.compiler.mirror import mirror
from karmed.simulation.cpu_executor import kernel_of
from karmed.simulation.study import Study

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or not cpu.IS_TESTED, reason="it reads our hints, on x86"
)


def scalar_loops(policy):
    """How many `across` loops still have the hint that the vectoriser would have used up."""
    loop = Study({}, ka.Bernoulli(), 1000, 2000, 0).loop(policy)
    code = cpu.optimised(mirror(loop), *kernel_of(loop)[1:])[1]
    assert re.search(r"fadd <\d+ x double>", code)
    hints = set(re.findall(r'^(!\d+) = !\{!"llvm.loop.interleave.count"', code, re.MULTILINE))
    loops = re.findall(r"^!\d+ = distinct !\{(.*)\}", code, re.MULTILINE)
    return sum(not hints.isdisjoint(loop.split(", ")) for loop in loops)


@pytest.mark.parametrize(
    "policy",
    [ka.EpsilonGreedy(), ka.Gradient(), ka.BetaThompson(), ka.Auto(), ka.TsallisINF()],
    ids=str,
)
def test_every_loop_over_lanes_vectorises(policy):
    assert scalar_loops(policy) == 0


def test_a_call_in_a_rule_is_seen_to_stop_one():
    assert scalar_loops(ka.IndexPolicy(lambda value, count, step: math.erf(count))) == 1
