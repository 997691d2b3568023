"""A progress bar, in a terminal or a notebook, for work that turns out to be long."""

import contextlib
import time
from collections.abc import Callable, Iterator

PATIENCE = 1.0
"""Seconds of work before a bar appears."""


@contextlib.contextmanager
def progress_bar(title: str, wanted: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function to call, now and then, with the fraction done."""
    start = time.monotonic()
    with contextlib.ExitStack() as stack:
        show: Callable[[float], None] | None = None

        def report(fraction: float) -> None:
            nonlocal show
            if wanted and time.monotonic() - start > PATIENCE:
                show = show or stack.enter_context(_bar(title))
                show(fraction)

        yield report


@contextlib.contextmanager
def _bar(title: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if console.is_jupyter:  # Rich's live display needs ipywidgets there; this needs nothing.
        from IPython.display import HTML, display

        handle = display(HTML(""), display_id=True)
        try:
            yield lambda done: handle.update(
                HTML(f'{title} <progress value="{done:.3f}"></progress> {done:.0%}')
            )
        finally:
            handle.update(HTML(""))
        return
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=1.0)
        yield lambda done: bar.update(task, completed=done)
