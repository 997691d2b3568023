import matplotlib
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
    result = run([*(ka.UCB(c) for c in (4, 0.25, 1)), ka.Greedy()])
    (ax,) = result.plot().axes
    assert list(ax.lines[0].get_xdata()) == [0.25, 1, 4]
    assert list(ax.lines[0].get_ydata()) == result.summary.reward[[1, 2, 0]].tolist()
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
