"""Statistics as pure functions of records, shared by the live reducer and the report.

This module needs only the standard library. The report's heavier statistics are imported from their own modules.
"""

from distsearch.analysis.sentence import SearchOutcome, SentenceOutcomes
from distsearch.analysis.summary import ListSummary, ModeSummary, SearchErrors, SetupSummary
from distsearch.analysis.tally import Tally, summarise

__all__ = [
    "ListSummary",
    "ModeSummary",
    "SearchErrors",
    "SearchOutcome",
    "SentenceOutcomes",
    "SetupSummary",
    "Tally",
    "summarise",
]
