"""A bar with a line of text, in a terminal or a notebook. Once the work is done, it is gone."""

import time
from html import escape
from typing import TYPE_CHECKING, Any, Self

from rich import progress_bar
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

if TYPE_CHECKING:
    from distsearch.distributed.progress import Progress

QUIET_SECONDS = 3.0  # work from Python that is done sooner shows no bar
_REDRAW_SECONDS = 0.25
_NOTHING = {"text/plain": ""}


class ProgressBar:
    """Where standard error goes to a file or a pipe, it is not `visible`, and shows nothing."""

    def __init__(self, at_once: bool = False) -> None:
        self._console = Console(stderr=True)
        self.visible = self._console.is_jupyter or self._console.is_interactive
        self._next_drawing = time.monotonic() + (0 if at_once else QUIET_SECONDS)
        self._live: Live | None = None
        self._cell_output: Any = None

    def show(self, text: str, done: int | None, total: int) -> None:
        """With `done` as None, the bar only shows that work goes on."""
        if not self.visible or time.monotonic() < self._next_drawing:
            return
        self._next_drawing = time.monotonic() + _REDRAW_SECONDS
        if self._console.is_jupyter:  # rich's own way needs ipywidgets, which many notebooks lack
            from IPython.display import display

            value = "" if done is None else f' value="{done}"'
            self._cell_output = self._cell_output or display(_NOTHING, raw=True, display_id=True)
            page = f'<progress max="{total}"{value}></progress> {escape(text)}'
            self._cell_output.update({"text/plain": text, "text/html": page}, raw=True)
        else:
            # Standard output stays the program's own, wherever it goes.
            self._live = self._live or Live(
                console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._live.start()
            bar = progress_bar.ProgressBar(total, done or 0, width=60, pulse=done is None)
            self._live.update(Group(Text(text), bar), refresh=True)

    def show_run(self, progress: "Progress") -> None:
        from distsearch.distributed.progress import describe_progress

        self.show(describe_progress(progress), progress.finished if progress.work.rows else None, progress.sentences)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()
        if self._cell_output:
            self._cell_output.update(_NOTHING, raw=True)
