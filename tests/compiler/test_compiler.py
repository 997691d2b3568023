"""The cache of machine code: it hits across processes, and never gives an old or a bad answer."""

import os
import pty
import subprocess
import sys

import pytest

from karmed.compiler import cache

PROGRAM = """
import sys, rules
from karmed.compiler.kernels import Kernels
from karmed.compiler.spec import Spec

class Thing(Spec):
    x: float
    def answer(self):
        return rules.scaled(self.x)

print(Kernels(Thing(float(sys.argv[1]))).call("answer"), "numba" not in sys.modules)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "karmed"


@pytest.fixture
def run(python, folder, tmp_path):
    """Give the answer, and whether it came without Numba."""

    def run(x, rules=None, program=PROGRAM):
        if rules:
            (tmp_path / "rules.py").write_text(rules)
        answer, is_warm = python("-B", "-c", program, x).stdout.split()
        return float(answer), is_warm == "True"

    return run


def test_hit_edit_miss(run, tmp_path):
    assert run(1, "FACTOR = 2\ndef scaled(x): return FACTOR * x") == (2, False)
    assert run(5) == (10, True)
    assert run(5, "FACTOR = 3\ndef scaled(x): return FACTOR * x") == (15, False)
    (tmp_path / "rules.py").rename(tmp_path / "laws.py")
    assert run(5, program=PROGRAM.replace("sys, rules", "sys, laws as rules")) == (15, True)


def test_a_rule_that_needs_its_own_process_or_numbas_helpers(run, folder):
    large = "import numpy\nTABLE = numpy.arange(3e5)\ndef scaled(x): return TABLE[int(x)]"
    assert [run(7, large), run(250_000)] == [(7, False), (250_000, False)]
    assert not list(folder.glob("*"))
    helped = "import numpy\ndef scaled(x): return x + (numpy.random.random() < 2)"
    assert [run(1, helped)[0], run(2)[0]] == [2, 3]


def test_compiles_where_no_cache_can_be_written(run, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "/dev/null/x")
    assert run(2, "def scaled(x): return 2 * x") == (4, False)


def test_a_damaged_misnamed_or_shared_file_is_not_loaded(folder):
    cache.store("kernel_a", b"code")
    path, whole = folder / "kernel_a", (folder / "kernel_a").read_bytes()
    for content in (b"", whole[:-1], whole.replace(b"code", b"cope")):
        path.write_bytes(content)
        assert cache.load("kernel_a") is None
    cache.store("kernel_a", b"code")
    (folder / "kernel_b").write_bytes(whole)
    assert cache.load("kernel_b") is None
    for shared in (path, folder, folder.parent):
        shared.chmod(0o777)
        assert cache.load("kernel_a") is None
        shared.chmod(0o555)
        assert cache.load("kernel_a") == b"code"
    for part in (folder.parent, folder):
        part.chmod(0o755)


def test_the_cache_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3500)
    for n in range(6):
        cache.store(f"kernel_{n}", bytes(1000))
        os.utime(folder / f"kernel_{n}", (n, n))
    assert sorted(path.name for path in folder.iterdir()) == ["kernel_3", "kernel_4", "kernel_5"]


LIVE = """import sys, karmed as ka
agent = ka.Agent(ka.UCB(), 3)
agent.update(agent.select(), 1)
experiment = ka.Experiment.create("e", 3, ka.UCB(), default_reward=0)
experiment.reward(experiment.decide_many(5)[0].id, experiment.decide().probability)
print(*{"numba", "pandas", "scipy", "matplotlib"} & set(sys.modules))"""


def test_after_compiling_ahead_nothing_heavy_is_loaded(python, folder):
    assert str(folder) in python("-m", "karmed", "compile", "-p", "UCB()").stderr
    assert python("-c", LIVE).stdout == "\n"


def test_unlike_policies_compile_at_once_and_a_terminal_is_told(python, folder):
    command = ["-m", "karmed", "simulate", "-p", "Greedy()", "-p", "UCB()", "--runs", "64"]
    ours, theirs = pty.openpty()
    environment = {**os.environ, "NUMBA_NUM_THREADS": "2"}
    first = subprocess.run([sys.executable, *command], stdout=-1, stderr=theirs, env=environment)
    os.close(theirs)
    assert os.read(ours, 1000).count(b"This happens once") == 1
    os.close(ours)
    again = python("-X", "importtime", *command)
    assert (again.stdout, len(list(folder.iterdir()))) == (first.stdout.decode(), 2)
    assert not any(name in again.stderr for name in (" numba", " pandas", " scipy", " matplotlib"))


STUDY = """import karmed as ka
policies = [ka.EpsilonGreedy(), ka.Auto(), ka.Gradient(), ka.BetaThompson()]
print(ka.simulate(policies, ka.Bernoulli(3), 40, 2, 0).summary.regret.round(9).tolist())
agent = ka.Agent(ka.Auto(), 3, seed=0)
agent.update_many(agent.select_many(9), range(9))
print(agent.rank(), round(agent.probabilities()[0], 6))"""


def test_rules_run_as_plain_python_with_the_same_results(python):
    plain = python("-W", "error", "-c", STUDY, env={**os.environ, "NUMBA_DISABLE_JIT": "1"})
    assert plain.stdout == python("-c", STUDY).stdout


def test_an_untested_numba_is_used_by_its_public_api(run):
    program = PROGRAM.replace("class", "import numba; numba.__version__ = '9.9.0'\nclass")
    program = program.replace('"numba" not', '"karmed.compiler.backend.internals" not')
    assert run(2, "def scaled(x): return 2 * x", program) == (4, True)


def test_compiling_ahead_covers_a_linear_experiment(python, tmp_path):
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    python("-m", "karmed", "compile", "-p", "Linear()", env=env)
    program = """import sys, karmed as ka
ka.Experiment.create("e", 2, ka.Linear(), default_reward=0, context="x").decide(context=1)
assert "numba" not in sys.modules"""
    python("-c", program, env=env)


def test_a_kernel_outlives_the_module_that_linked_it(python):
    """At exit, Python empties modules while kernels are still about, and then looks at those."""
    script = """import gc, karmed as ka
from karmed.compiler import machine_code
(agent := ka.Agent(ka.EpsilonGreedy(), 3)).select()
vars(machine_code).clear()
gc.collect()
agent.select()"""
    python("-c", script, env={**os.environ, "PYTHONMALLOC": "debug"})
