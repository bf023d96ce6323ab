"""Cells of CSV files that a spreadsheet may open."""

import re
from typing import Any

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, so such text gets an apostrophe in front.

    So does text that looks as if it had got one, so that a reader can always take it off again.
    """
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
