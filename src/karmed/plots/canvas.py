"""The look that all plots share: colours, bands, legends and saving."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from karmed.checks import InputError, printable
from karmed.checks.files import PICTURES, PathLike, checked_output

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
Z = 1.96
MOST_LABELS = len(COLOURS) * len(DASHES)


class Picture(Figure):
    """A figure that shows itself in a notebook, though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        return buffer.getvalue()


def panels(
    rows: int, columns: int = 1, ax: Any = None, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A new figure and its axes, or the caller's axes and their figure."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != rows * columns:
            raise InputError(f"ax has {len(axes)} axes; this plot needs {rows * columns}")
        return axes[0].figure.figure, axes
    size = (7.0 if columns == 1 else 4.4 * columns, 1.5 + 2.4 * rows + 0.5 * (rows == 1))
    figure = Picture(figsize=size, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25, linewidth=0.6)
    return figure, axes


def style(n: int) -> dict[str, Any]:
    """The n-th colour and, once the colours run out, dash."""
    return {
        "color": COLOURS[n % len(COLOURS)],
        "linestyle": DASHES[n // len(COLOURS) % len(DASHES)],
    }


def band(ax: Axes, n: int, label: str, x: Any, y: Any, low: Any, high: Any, **options: Any) -> None:
    """Draw the n-th line inside its band."""
    options = {"linewidth": 1.1, "marker": "o" if len(x) == 1 else None, **style(n), **options}
    (line,) = ax.plot(x, y, **options)
    line.set_label(label)
    ax.fill_between(x, low, high, color=options["color"], alpha=0.22, linewidth=0)


def legend(ax: Axes, outside: bool = True) -> None:
    """Name the lines of `ax`, as typed. Below the figure, the names can hide no data."""
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    title = f"The first {MOST_LABELS} of {len(lines)}" if len(lines) > MOST_LABELS else None
    lines = lines[:MOST_LABELS]
    labels = [textwrap.fill(printable(str(line.get_label())), 80, max_lines=2) for line in lines]
    options: dict[str, Any] = {"frameon": False, "title": title, "fontsize": 9}
    blanks = [" "] * len(lines)  # Matplotlib would drop a label that starts with "_".
    figure: Any = ax.figure.figure  # The outermost, if the axes are in a subfigure.
    if outside:
        width, height = figure.get_size_inches()
        columns = int(np.clip(width * 13 // (max(map(len, labels), default=0) + 7), 1, 5))
        figure.set_size_inches(width, height + 0.2 * (len(lines) // columns))
        box = figure.legend(lines, blanks, loc="outside lower center", ncols=columns, **options)
    else:
        box = ax.legend(lines, blanks, **options)
    for text, label, handle in zip(box.get_texts(), labels, box.get_lines(), strict=True):
        text.set(text=label, parse_math=False)
        handle.set_linewidth(2)


def title(figure: Figure, text: str) -> None:
    """Head a figure with text, as typed."""
    width = int(figure.get_figwidth() * 12)
    lines = (textwrap.fill(line, width) for line in text.splitlines())
    figure.suptitle("\n".join(lines), fontsize=10, parse_math=False)


def saved(figure: Figure, path: PathLike | None) -> Figure:
    """Write the figure to `path`, if there is one, in the format that its name ends with."""
    if path is not None:
        figure.savefig(checked_output(path, PICTURES), dpi=150)
    return figure
