import json
import os

import pandas as pd
import pytest

import karmed as ka
from karmed.notation import parse_policies, parse_problem


def test_the_default_study(cli, tmp_path):
    status, out, _ = cli("simulate", "--plot", "a.svg", "--csv", "a.csv")
    assert status == 0
    assert all(text in out for text in ("Greedy()", "EpsilonGreedy(epsilon=0.1)", "±", "best"))
    assert pd.read_csv(tmp_path / "a.csv").regret.is_monotonic_decreasing
    assert "<svg" in (tmp_path / "a.svg").read_text()


def test_json_has_the_numbers_of_python(cli):
    _, out, _ = cli("simulate", "-p", "UCB([1, 2])", "--runs", "1e2", "--seed", "5", "--json")
    assert json.loads(out) == ka.simulate([ka.UCB(1), ka.UCB(2)], runs=100, seed=5).summary.to_dict(
        "records"
    )
    assert json.loads(cli("simulate", "--runs", "1", "--json")[1])[0]["regret_se"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "EpsilonGreedy(1.5)"], "epsilon is 1.5"),
        (["-p", "Greedy(step_size=0)"], "step_size is 0"),
        (["-p", "EpsilonGredy(0.1)"], "did you mean 'EpsilonGreedy'"),
        (["-p", "Greedy(stepsize=0.1)"], "did you mean 'step_size'"),
        (["-p", "UCB(2"], "cannot read the policy"),
        (["-p", "__import__('os').mkdir('x')"], "unknown policy"),
        (["-p", "UCB(9**9**9)"], "cannot read the policy"),
        (["-p", "UCB([[1] * 9999] * 9999)"], "the most is 10,000"),
        (["--problem", "Gaussian(k=0)"], "k is 0"),
        (["--problem", "Gaussian(means=[nan, 1])"], "means[0] is nan"),
        (["--measure", "regret"], "add --plot"),
        (["--steps", "1e12", "--delay", "1e12", "--runs", "1"], "GB of memory"),
        (["--steps", "many"], "--steps"),
        (["--plot", "missing/a.png"], "'missing' does not exist"),
        (["--plot", "a.doc"], "must end in .png, .svg or .pdf"),
        (["--stps", "1"], "--steps"),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, arguments, message):
    status, out, err = cli("simulate", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not list(tmp_path.iterdir())


def test_a_table_is_never_written_over_its_source(cli, tmp_path):
    (tmp_path / "log.csv").write_text("arm,reward\na,1\n")
    ka.Experiment.create("e", 2, ka.Greedy(), default_reward=0).close()
    for *command, source in [
        ("estimate", "log.csv", "log.csv"),
        ("experiment", "export", "e", "experiments.db"),
    ]:
        before = (tmp_path / source).read_bytes()
        status, _, err = cli(*command, "--csv", tmp_path / source)
        assert (status, (tmp_path / source).read_bytes()) == (2, before)
        assert "would overwrite" in err


def test_output_is_utf8_in_any_locale(python):
    done = python("-m", "karmed", "list", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert "ε" in done.stdout


def test_a_repr_parses_back():
    for policy in [
        ka.Greedy(initial=-5),
        ka.EpsilonGreedy(ka.Harmonic(3), step_size=ka.Unbiased(0.1)),
    ]:
        assert parse_policies(repr(policy)) == [policy]
    problem = ka.Switching([ka.Bernoulli(means=[0.1, 1]), ka.Gaussian(2, drift=1e-9)], every=7)
    assert parse_problem(repr(problem)) == problem


@pytest.mark.parametrize("name", ["2.2", "weights"])  # tests/figures draws every one.
def test_figures(cli, tmp_path, name):
    assert cli("figure", name, "--runs", "24")[0] == 0
    assert (tmp_path / f"figure-{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("arguments", [["-c", "import karmed"], ["-m", "karmed", "--help"]])
def test_starting_loads_nothing_heavy(python, arguments):
    imported = python("-X", "importtime", *arguments).stderr
    assert "karmed" in imported
    assert not any(name in imported for name in ("numba", "pandas", "matplotlib", "scipy"))
