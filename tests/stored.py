"""Runs written straight to a store, for tests and benchmarks of what reads them."""

from distsearch.records import Decoding, Hypothesis, Record, Searches
from distsearch.runs.conventions import CONVENTIONS
from distsearch.runs.manifest import Manifest, StoredSetup, format_ranges, write_manifest, write_test_set
from distsearch.runs.parts import write_part
from distsearch.runs.storage import Storage


def store_run(uri, corpora, *parts, searches=None, decoding=None, lines=None, model="synthetic", **more):
    """`corpora` maps setup names to test sets. Each further argument is the records of one part."""
    storage = Storage(str(uri))
    setups = {
        name: StoredSetup(
            model=model,
            conventions=CONVENTIONS,
            decoding=decoding or Decoding(),
            searches=searches or Searches(beams=(1,), exact=(1,)),
            lines=format_ranges(lines or range(1, len(corpus.sources) + 1)),
            test_set=write_test_set(storage, corpus),
            **more,
        )
        for name, corpus in corpora.items()
    }
    write_manifest(storage, Manifest(setups=setups))
    for records in parts:
        write_part(storage, list(records))
    return storage


def record(line, search="beam", size=1, status="done", texts=("x",), setup="a", **more):
    hypotheses = tuple(Hypothesis(text, (*text.encode(), 1), -1.0 - n, -1.0 - n) for n, text in enumerate(texts))
    return Record(setup, line, f"source {line}", search, size, status, hypotheses=hypotheses, **more)
