import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import karmed as ka


def run(policies):
    return ka.simulate(policies, steps=50, runs=64, seed=0)


def test_curves_are_drawn_with_bands_on_the_callers_axes():
    result, before, ax = (
        run([ka.Greedy(), ka.UCB()]),
        dict(matplotlib.rcParams),
        Figure().subplots(),
    )
    assert result.plot(ax=ax, measure="regret") is ax.figure
    assert ax.lines[1].get_ydata().tolist() == result.curves.regret[50:].tolist()
    assert len(ax.collections) == 2
    assert dict(matplotlib.rcParams) == before


def test_a_sweep_is_a_parameter_study():
    result = run([*(ka.UCB(c) for c in (4, 0.25, 1, 8)), ka.Greedy()])
    (ax,) = result.plot().axes
    assert list(ax.lines[0].get_xdata()) == [0.25, 1, 4, 8]
    assert list(ax.lines[0].get_ydata()) == result.summary.reward[[1, 2, 0, 3]].tolist()
    assert [text.get_text() for text in ax.figure.legends[0].texts] == ["UCB(c=·)", "Greedy()"]


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_labels_stay_text_in_every_format(tmp_path, suffix, start):
    result = run({r"$\nonsense$": ka.Greedy(), "_<b>": ka.UCB()})
    figure = result.plot(tmp_path / f"a.{suffix}")
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)
    assert [text.get_text() for text in figure.legends[0].texts] == [r"$\nonsense$", "_<b>"]
    assert "_&lt;b&gt;" in result._repr_html_()


def test_three_settings_are_curves():
    assert run([ka.EpsilonGreedy(x) for x in (0, 0.01, 0.1)]).plot().axes[1].get_xlabel() == "Steps"


def test_pyplot_can_show_a_plot_unless_it_went_to_a_file(tmp_path):
    result = run(ka.Greedy())
    result.plot(tmp_path / "a.png")
    assert plt.get_fignums() == []
    figures = [result.plot(), result.trace().plot(), ka.figures.draw("weights")]
    assert [plt.figure(n) for n in plt.get_fignums()] == figures


def test_the_users_style_is_followed():
    result = run([ka.Greedy(), ka.UCB()])
    settings = {"figure.figsize": (3, 5), "lines.linewidth": 3, "axes.grid": True}
    with plt.rc_context({**settings, "axes.prop_cycle": plt.cycler(color=["red", "teal"])}):
        figure, traced = result.plot(), result.trace(ka.UCB()).plot()
    assert [(x.get_color(), x.get_lw()) for x in figure.axes[0].lines] == [("red", 3), ("teal", 3)]
    assert figure.get_size_inches().tolist() == [3, 5]
    assert figure.axes[0].spines["top"].get_visible()
    assert {line.get_color() for line in traced.axes[0].lines[:-2]} == {"red", "teal"}
    result.plot(ax=(ax := Figure().subplots()))
    result.plot(ax=ax)
    assert len({line.get_color() for line in ax.lines}) == 4


def test_maths_is_set_in_a_policys_label_but_not_in_a_logs():
    (text,) = run({r"$\epsilon = 0$": ka.Greedy()}).plot().legends[0].texts
    assert text.get_parse_math()
    log = pd.DataFrame({"arm": ["$5 or $6", "b"] * 20, "reward": np.arange(40.0)})
    assert not any(text.get_parse_math() for text in ka.plot_estimates(log).legends[0].texts)


def test_vector_files_are_small_and_their_text_is_text(tmp_path):
    result = ka.simulate([ka.Greedy(), ka.EpsilonGreedy(), ka.UCB()], steps=10_000, runs=64, seed=0)
    result.plot(svg := tmp_path / "a.svg")
    result.plot().savefig(pdf := tmp_path / "a.pdf")
    assert ">Average reward</text>" in svg.read_text("utf-8")
    assert b"/Type3" not in pdf.read_bytes()
    assert svg.stat().st_size < 300_000
    assert pdf.stat().st_size < 120_000


def test_a_trace_is_drawn_over_its_pulls():
    trace = run(ka.EpsilonGreedy()).trace(run=3)
    values, pulls = trace.plot().axes
    drawn = np.array([line.get_ydata() for line in values.lines[:-2]])
    assert np.array_equal(drawn[::2].T, trace.true_values)
    assert np.array_equal(drawn[1::2].T, trace.values)
    assert pulls.images[0].get_array()[..., 3].argmax(axis=0).tolist() == trace.steps.arm.tolist()


def test_the_other_views():
    result = ka.simulate(ka.UCB(), ka.Gaussian(means=[1, 0.5, 0]), 50, 64, seed=0)
    (ax,) = result.plot(bound=True, log=True).axes
    assert (ax.get_xscale(), ax.lines[1].get_ydata()[-1]) == ("log", pytest.approx(6 * np.log(50)))
    (ax,) = result.plot(kind="runs").axes
    assert ax.lines[0].get_xdata()[1:].tolist() == sorted(result.runs.regret)
    assert ax.collections[0].get_offsets()[2, 0] == result.quantiles()["50%"][0]
    (ax,) = result.plot(measure="share").axes
    assert sum(line.get_ydata() for line in ax.lines) == pytest.approx(np.ones(50))
    (ax,) = result.plot(measure="error").axes
    assert ax.lines[0].get_ydata().tolist() == result.errors().error.tolist()
    for options in (
        {"measure": "eror"},
        {"kind": "runs", "after": 1},
        {"kind": "sweep", "bound": 1},
    ):
        with pytest.raises(ka.InputError):
            result.plot(**options)


def test_several_problems():
    problems = [ka.Gaussian(noise=x) for x in (4, 1, 2, 3)]
    results = ka.simulate([ka.Greedy(), ka.UCB()], problems, 50, 64, seed=0)
    (ax,) = results.plot().axes
    assert ax.lines[1].get_ydata().tolist() == results.summary.regret[[3, 5, 7, 1]].tolist()
    assert [ax.get_title() for ax in results.plot(kind="curves").axes] == list(results)
