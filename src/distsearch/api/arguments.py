"""Keyword arguments that are options."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from distsearch.records import UserError
from distsearch.records.options import declared

if TYPE_CHECKING:
    from distsearch.runs.options import GivenOptions


def given_options(arguments: Mapping[str, Any], *settings: type) -> "GivenOptions":
    """Refuses a name that is no option of these classes."""
    from distsearch.runs.options import GivenOptions

    known = {name for each in settings for name in declared(each)}
    if unknown := sorted(arguments.keys() - known):
        raise UserError(f"unknown option {unknown[0]}; the options are {', '.join(sorted(known))}")
    return GivenOptions(arguments)
