"""The look that all plots share: colours, bands, legends and saving.

Each part of it gives way to a Matplotlib setting that the user has changed.
"""

import io
import textwrap
import threading
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.rcsetup import cycler

from karmed.checks import InputError, printable
from karmed.checks.files import PICTURES, PathLike, checked_output

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
Z = 1.96
MOST_LABELS = len(COLOURS) * len(DASHES)
MOST_IN_BAND = 250
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
SAVING: dict[Any, Any] = {"savefig.dpi": 150, "pdf.fonttype": 42, "svg.fonttype": "none"}
"""Text in a vector file is then text, in a real font."""


class Picture(Figure):
    """A figure of karmed's own making."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with mpl.rc_context({name: x for name, x in SAVING.items() if is_default(name)}):
            Figure.savefig(self, *arguments, **options)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, bytes]:
        """As a cell's value it shows itself, so pyplot must not show it again."""
        if self.canvas.manager and "inline" in mpl.get_backend():
            import matplotlib.pyplot as plt

            plt.close(self)
        self.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        return {"image/png": buffer.getvalue()}


def is_default(*settings: Any) -> bool:
    return all(mpl.rcParams[name] == mpl.rcParamsDefault[name] for name in settings)


def ink() -> Any:
    """The colour of text, which shows on any background."""
    return mpl.rcParams["text.color"]


def panels(
    rows: int, columns: int = 1, ax: Any = None, height: float | None = None, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A new figure and its axes, or the caller's axes and their figure."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != rows * columns:
            raise InputError(f"ax has {len(axes)} axes; this plot needs {rows * columns}")
        return axes[0].figure.figure, axes
    size = (7.0 if columns == 1 else 4.4 * columns, height or 1.5 + 2.4 * rows + 0.5 * (rows == 1))
    figure = Picture(figsize=size if is_default("figure.figsize") else None, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for panel in axes:
        panel.set_prop_cycle(_cycle())
        if is_default("axes.spines.top", "axes.grid", "axes.facecolor"):
            panel.spines[["top", "right"]].set_visible(False)
            panel.grid(alpha=0.25, linewidth=0.6)
    return figure, axes


def _cycle() -> Any:
    cycle = (
        cycler(color=COLOURS) if is_default("axes.prop_cycle") else mpl.rcParams["axes.prop_cycle"]
    )
    return cycle if "linestyle" in cycle.keys else cycler(linestyle=DASHES) * cycle


def style(n: int, **more: Any) -> dict[str, Any]:
    """The n-th colour and, once the colours run out, dash."""
    looks = list(_cycle())
    return {**looks[n % len(looks)], **more}


def line_width() -> float:
    return 1.1 if is_default("lines.linewidth") else float(mpl.rcParams["lines.linewidth"])


def band(ax: Axes, label: str, x: Any, y: Any, low: Any, high: Any, **options: Any) -> None:
    """Draw a line, in the axes' next colour, inside its band."""
    options = {"linewidth": line_width(), **({"marker": "o"} if len(x) == 1 else {}), **options}
    (line,) = ax.plot(x, y, **options)
    line.set_label(label)
    if len(x) > 2 * MOST_IN_BAND:  # Matplotlib simplifies a line, but would write all of a band.
        some = thinned(np.arange(len(x)), MOST_IN_BAND)
        x, low, high = (np.asarray(part)[some] for part in (x, low, high))
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.22, linewidth=0)


def thinned(x: Any, count: int, log: bool = False) -> Any:
    """The places of about so many of these rising numbers, evenly spread; and of the first few."""
    if len(x) <= count:
        return np.arange(len(x))
    marks = (np.geomspace if log else np.linspace)(x[0], x[-1], count)
    return np.union1d(np.searchsorted(x, marks).clip(max=len(x) - 1), np.arange(count // 10))


def label_options(label: str) -> dict[str, Any]:
    """How to write a policy's or a problem's label: as Matplotlib would, if its maths is sound."""
    try:
        MathTextParser("path").parse(label)
    except (ValueError, RecursionError):
        return AS_TYPED
    return {"parse_math": True} if label.count("$") > 1 else AS_TYPED


def legend(ax: Axes, outside: bool = True, maths: bool = False) -> None:
    """Name the lines of `ax`, as typed unless they may have `maths`. Outside, they hide no data."""
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    title = f"The first {MOST_LABELS} of {len(lines)}" if len(lines) > MOST_LABELS else None
    lines = lines[:MOST_LABELS]
    typed = [printable(str(line.get_label())) for line in lines]
    looks = [label_options(label) if maths and "$" in label else AS_TYPED for label in typed]
    labels = [
        label if look["parse_math"] else textwrap.fill(label, 80, max_lines=2)
        for label, look in zip(typed, looks, strict=True)
    ]
    options: dict[str, Any] = {"title": title}
    if is_default("legend.fontsize", "font.size"):
        options |= {"frameon": False, "fontsize": 9}
    blanks = [" "] * len(lines)  # Matplotlib would drop a label that starts with "_".
    figure: Any = ax.figure.figure  # The outermost, if the axes are in a subfigure.
    if outside:
        width, height = figure.get_size_inches()
        room = width * 117 / options.get("fontsize", mpl.rcParams["font.size"])
        columns = int(np.clip(room // (max(map(len, labels), default=0) + 7), 1, 5))
        if is_default("figure.figsize"):
            figure.set_size_inches(width, height + 0.2 * (len(lines) // columns))
        box = figure.legend(lines, blanks, loc="outside lower center", ncols=columns, **options)
    else:
        box = ax.legend(lines, blanks, **options)
    for text, label, look, handle in zip(
        box.get_texts(), labels, looks, box.get_lines(), strict=True
    ):
        text.set(text=label, **look)
        handle.set_linewidth(max(handle.get_linewidth(), 2))


def title(figure: Figure, text: str) -> None:
    """Head a figure with text, as typed."""
    width = int(figure.get_figwidth() * 120 / mpl.rcParams["font.size"])
    lines = (textwrap.fill(line, width) for line in text.splitlines())
    figure.suptitle("\n".join(lines), fontsize="medium", **AS_TYPED)


def panel_title(ax: Axes, label: str) -> None:
    label = printable(label)
    look = label_options(label)
    ax.set_title(
        label if look["parse_math"] else textwrap.fill(label, 50, max_lines=2),
        fontsize="medium",
        **look,
    )


def saved(figure: Figure, path: PathLike | None) -> Figure:
    """Write the figure to `path`. With none, hand a new figure to pyplot, which can show it."""
    is_new = isinstance(figure, Picture) and figure.canvas.manager is None
    if path is not None:
        Picture.savefig(figure, checked_output(path, PICTURES))  # type: ignore[arg-type]
    elif is_new and threading.current_thread() is threading.main_thread():
        import matplotlib.pyplot as plt

        plt.figure(FigureClass=lambda **_: figure)  # type: ignore[arg-type]
    return figure
