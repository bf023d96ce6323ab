"""How a model's outputs look in a terminal's tables."""

from rich import box
from rich.table import Table
from rich.text import Text

from distsearch.records import Hypothesis


def visible(text: str) -> str:
    """Control characters as escapes, so that a sentence cannot drive the terminal or break a row."""
    return "".join(c if c.isprintable() or c == "\xa0" else c.encode("unicode_escape").decode() for c in text)


def shown_output(hypothesis: Hypothesis) -> Text:
    return Text(visible(hypothesis.text)) if hypothesis.text else Text("(empty)", style="italic")


def output_table(*headers: str) -> Table:
    """With these columns of numbers, and then the output."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(header, justify="right", no_wrap=True)
    table.add_column("output", overflow="fold")
    return table
