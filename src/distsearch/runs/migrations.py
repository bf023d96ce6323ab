"""What 0.2.0 stored, in today's terms. docs/format.md says what changes, and why."""

import hashlib
import io
import json
import math
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from distsearch.constraints.constraint import constraint_of
from distsearch.corpus import Corpus
from distsearch.records import Decoding, Searches, Task, Unsearchable, UserError
from distsearch.records.fields import REFERENCE
from distsearch.records.kinds import PROBABILITY, search_kind
from distsearch.records.open_tree import OpenTree
from distsearch.records.ranks import LISTED_TEXTS, certain_ranks
from distsearch.records.saved_walk import Output, SavedWalk
from distsearch.runs.line_values import line_values
from distsearch.runs.manifest import Manifest, StoredSetup, read_manifest, read_test_set
from distsearch.runs.saved_walks import question_of, write_walks
from distsearch.runs.storage import Storage

FRONTIERS = "frontiers"
_STATES_PER_FORGETTING = 10_000  # it forgot its unlikeliest texts at most once in so many states


def old_walks(storage: Storage, name: str, setup: StoredSetup) -> Iterator[tuple[str, int, SavedWalk]]:
    """The file, line and content of each whole frontier that is certain to be of the setup's search space.

    A frontier's name left out the references, so under a pattern that holds them it may be of any others.
    """
    changed = setup.decoding.changed()
    for option in ("tolerance", "temperature", "epsilon", "draw_seed"):
        changed.pop(option, None)
    identity = json.dumps([name, setup.fingerprint, setup.conventions, changed], sort_keys=True)
    prefix = hashlib.sha256(identity.encode()).hexdigest()[:32]
    for file in () if REFERENCE in setup.decoding.field_names else storage.names(FRONTIERS, f"{prefix}-"):
        data = storage.read(f"{FRONTIERS}/{file}")
        if data[:32] == hashlib.sha256(b"distsearch frontier 2" + file.encode() + data[32:]).digest():
            yield file, int(file.split("-")[1]), _as_saved_walk(np.load(io.BytesIO(data[32:])))


def migrate_walks(storage: Storage, manifest: Manifest) -> None:
    """Call this under the lease, while the manifest is still the one that the frontiers were stored under."""
    for name, setup in manifest.setups.items():
        corpus = cache(partial(read_test_set, storage, setup))
        for file, line, walk in old_walks(storage, name, setup):
            task = Task(setup=name, line=line, source=corpus().sources[line - 1], searches=Searches())
            write_walks(storage, question_of(setup, task, walk.search), [walk])
            storage.delete(f"{FRONTIERS}/{file}")


def _as_saved_walk(arrays: Mapping[str, Any]) -> SavedWalk:
    search, states, outputs, left_out, paths, next_dive, sums = json.loads(arrays["json"].tobytes())
    if sums:
        credited = math.fsum(math.exp(logprob) for logprob, _, _ in sums["texts"].values())
        findings = {"mass": sums["mass"], "uncredited": max(0.0, sums["mass"] - credited), "texts": sums["texts"]}
    else:
        findings = {name: arrays[name] for name in ("state_logprobs", "state_depths")} | {"paths": paths}
        findings["left_out"] = [(size * search_kind(search).size_is_length, score) for size, score in left_out]
    return SavedWalk(
        search,
        dict(states),
        states[0][1] if sums else len(arrays["state_logprobs"]),
        tree=OpenTree._make(arrays[name] for name in OpenTree._fields),
        outputs=tuple(Output(score, tuple(token_ids), logprob) for score, token_ids, logprob in outputs),
        findings=findings,
        best_dropped=arrays["best_dropped"],
        best_seen=arrays["best_seen"],
        dropped_mass=sums["dropped"] if sums else 0.0,
        next_dive=next_dive,
    )


class OldProbabilities:
    """Their status said only that the bounds were close. They have no count in `proven`, which tells them apart."""

    def __init__(self, storage: Storage) -> None:
        self._manifest = cache(partial(read_manifest, storage))
        self._test_set = cache(lambda name: read_test_set(storage, self._setup(name)))

    def amend(self, file: pq.ParquetFile, table: pa.Table) -> pa.Table:
        """`table` has a part's keys, `status`, `budget` and `proven`. It comes back with today's rule applied."""
        is_old = pc.and_(pc.equal(table["search"], PROBABILITY), pc.is_null(table["proven"]))
        is_old = pc.and_(is_old, pc.is_in(table["status"], pa.array(["proven", "budget"])))
        if not pc.any(is_old).as_py() or not self._manifest():
            return table
        rest = ["states", "mass", "mass_bound", "hypotheses.list.element.logprob"]
        rows = table.to_pylist()
        details = file.read(columns=rest, use_threads=False).filter(is_old).to_pylist()
        for index, more in zip(pc.indices_nonzero(is_old).to_pylist(), details, strict=True):
            rows[index] |= self._judged(rows[index] | more)
        return pa.Table.from_pylist(rows, table.schema)

    def _judged(self, row: dict[str, Any]) -> dict[str, Any]:
        decoding, logprobs = self._setup(row["setup"]).decoding, [each["logprob"] for each in row["hypotheses"]]
        uncredited = max(0.0, row["mass"] - math.fsum(map(math.exp, logprobs)))
        if len(logprobs) == LISTED_TEXTS and not (decoding.open_ended or decoding.stop_at_newline):
            uncredited = min(uncredited, row["states"] // _STATES_PER_FORGETTING * math.exp(logprobs[-1]))
        gap = row["mass_bound"] - row["mass"]
        possible = self._possible_texts(decoding, self._test_set(row["setup"]), row["line"], len(logprobs))
        ranks = certain_ranks(logprobs, gap + uncredited, is_complete=possible == len(logprobs))
        ranks = min(ranks, LISTED_TEXTS - 1)  # what followed the last of a full list is not stored
        lacks_choices = decoding.choices and gap > 0 and len(logprobs) < (possible or 0) <= LISTED_TEXTS
        if row["status"] == "proven" and (lacks_choices or not (ranks or row["mass_bound"] == 0)):
            # With the budget that it used, any later job has a larger one, and so searches on.
            return {"status": "budget", "budget": row["states"], "proven": 0}
        return {"proven": ranks}

    def _setup(self, name: str) -> StoredSetup:
        manifest = self._manifest()
        assert manifest
        return manifest.setups[name]

    @staticmethod
    def _possible_texts(decoding: Decoding, corpus: Corpus, line: int, listed: int) -> int | None:
        """How many texts can match. For a pattern, that is asked only where one text might be all."""
        if not (decoding.choices or decoding.pattern == f"{{{REFERENCE}}}" or listed == 1):
            return None
        task = Task(line=line, source="", searches=Searches(), **line_values(decoding, corpus, line))
        try:
            constraint = constraint_of(decoding, task)
            return len(constraint.texts or ()) or None if constraint else None
        except (Unsearchable, UserError):  # 0.2.0 took some patterns that `re` does not
            return None
