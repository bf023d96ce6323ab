"""The types that every other package speaks. Standard library only."""

from distsearch.records.context import Context
from distsearch.records.custom import CustomModel
from distsearch.records.errors import Unsearchable, UserError
from distsearch.records.results import SEARCH_ERROR_TOLERANCE, Attention, Counters, Hypothesis, Record, Status, Trace
from distsearch.records.settings import DTYPES, Decoding, Searches, Task, Tuning

__all__ = [
    "DTYPES",
    "SEARCH_ERROR_TOLERANCE",
    "Attention",
    "Context",
    "Counters",
    "CustomModel",
    "Decoding",
    "Hypothesis",
    "Record",
    "Searches",
    "Status",
    "Task",
    "Trace",
    "Tuning",
    "Unsearchable",
    "UserError",
]
