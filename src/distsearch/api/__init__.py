"""The public functions. Each imports what it needs when it is called, so `import distsearch` stays light."""

from distsearch.api.frames import to_pandas
from distsearch.api.jobs import read_run, run_job
from distsearch.api.loading import harness_model, load_model, wrap_model
from distsearch.api.searcher import Searcher, SentenceResult

__all__ = [
    "Searcher",
    "SentenceResult",
    "harness_model",
    "load_model",
    "read_run",
    "run_job",
    "to_pandas",
    "wrap_model",
]
