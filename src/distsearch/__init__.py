"""Exact n-best search for sequence-to-sequence models.

The names below are the whole public API (docs/api.md). Submodules are private and may change in any release.
"""

from distsearch.api import Searcher, SentenceResult, harness_model, load_model, read_run, run_job, to_pandas, wrap_model
from distsearch.records import CustomModel, Hypothesis, Record, UserError

__all__ = [
    "CustomModel",
    "Hypothesis",
    "Record",
    "Searcher",
    "SentenceResult",
    "UserError",
    "harness_model",
    "load_model",
    "read_run",
    "run_job",
    "to_pandas",
    "wrap_model",
]
