"""One task on its way through the engine: its searches in order, each seeded by those before it."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from distsearch.records import Decoding, Hypothesis, Record, Status, Task, Trace, Unsearchable
from distsearch.search.base import Result, Search
from distsearch.search.beam import BeamSearch
from distsearch.search.exact import ExactSearch
from distsearch.search.forced import ForcedSearch
from distsearch.search.lengths import Lengths
from distsearch.search.nbest import Output, Paths
from distsearch.search.pool import SlotBudget
from distsearch.search.protocol import Codec
from distsearch.search.tree import NO_SLOTS

Name = tuple[str, int]
TRACE_DECIMALS = 5


def unfinished(task: Task, names: list[Name], status: Status, reason: str) -> list[Record]:
    return [Record(task.setup, task.line, task.source, search, size, status, reason) for search, size in names]


class RunningTask:
    """Raises Unsearchable if none of the task's searches can run."""

    def __init__(self, task: Task, codec: Codec, decoding: Decoding, pool: SlotBudget) -> None:
        if not task.source.strip():
            raise Unsearchable("the line is blank")
        self.task = task
        self.context = codec.encode_source(task.source)
        self.seat = -1
        self.context_slots = NO_SLOTS
        self.search: Search | None = None
        self.batches_under_way = 0
        self.failure: str | None = None
        self.largest_list = max((1, *task.searches.beams, *task.searches.exact))

        self._codec = codec
        self._pool = pool
        self._lengths = Lengths.of_sentence(decoding, self.context)
        self._start_token = self.context.decoder_ids[-1]
        self._found = {seed.token_ids: Output(seed.score, seed.token_ids, seed.logprob) for seed in task.seeds}
        self._paths: Paths = {}
        self._token_text = cache(lambda token: codec.decode((token, codec.stop_ids[0])))
        searches = task.searches
        self._plan: deque[tuple[list[Name], Callable[[], Search]]] = deque()
        if searches.beams:
            self._plan.append(([("beam", size) for size in searches.beams], self._beams))
        self._plan += [([("reference", n)], partial(self._reference, n, text)) for n, text in task.references]
        self._plan += [([("exact", n)], partial(self._exact, ("exact", n), n, self._lengths)) for n in searches.exact]
        self._plan += [([("length", size)], partial(self._of_length, size)) for size in searches.lengths]

    @property
    def finished(self) -> bool:
        return not self._plan

    def advance(self) -> list[Record]:
        """Close the current search if it is over, and start the next. Returns the records that this completes."""
        records: list[Record] = []
        if self.search is not None:
            if self.batches_under_way or not (self.failure or self.search.finished):
                return records
            names, _ = self._plan.popleft()
            if self.failure:
                records += unfinished(self.task, names, "failed", self.failure)
            else:
                records += map(self._record, self.search.results())
            self.search.close()
            self.search = self.failure = None
        while self._plan and self.search is None:
            try:
                self.search = self._plan[0][1]()
            except Unsearchable as error:
                records += unfinished(self.task, self._plan.popleft()[0], "skipped", str(error))
        return records

    def rewind(self) -> None:
        """Forget the current search, whose nodes are gone. It starts again at the next `advance`."""
        self.search = self.failure = None
        self.batches_under_way = 0

    def _beams(self) -> Search:
        pool = self._pool
        return BeamSearch(pool.tree, self._start_token, self._lengths, self.task.searches.beams, pool.keep_above)

    def _reference(self, number: int, text: str) -> Search:
        token_ids = self._codec.encode_output(self.task.source, text)
        if len(token_ids) > self.context.max_length:
            raise Unsearchable(
                f"the reference has {len(token_ids)} tokens, and max_length is {self.context.max_length}"
            )
        return ForcedSearch(self._pool.tree, self._start_token, self._lengths, number, token_ids)

    def _exact(self, name: Name, size: int, lengths: Lengths) -> Search:
        return ExactSearch(
            self._pool.tree,
            self._start_token,
            lengths,
            name=name,
            size=size,
            budget=self.task.searches.budget,
            seeds=self._found.values(),
            max_open=self._pool.max_open,
        )

    def _of_length(self, length: int) -> Search:
        lengths = self._lengths
        if not lengths.shortest <= length <= lengths.longest:
            raise Unsearchable(f"this line's outputs have {lengths.shortest} to {lengths.longest} tokens")
        return self._exact(("length", length), 1, replace(lengths, shortest=length, longest=length))

    def _record(self, result: Result) -> Record:
        is_list = result.search != "reference"
        if is_list:
            self._found |= {output.token_ids: output for output in result.outputs}
        elif result.outputs[0].logprob == -math.inf:
            return unfinished(self.task, [(result.search, result.size)], "skipped", "its probability is zero")[0]
        return Record(
            self.task.setup,
            self.task.line,
            self.task.source,
            result.search,
            result.size,
            result.status,
            budget=result.budget,
            states=result.states,
            floor=result.floor,
            proven=result.proven,
            bound=result.bound,
            capped=result.capped,
            mass=math.fsum(math.exp(output.logprob) for output in result.outputs) if is_list else None,
            hypotheses=tuple(
                Hypothesis(self._codec.decode(output.token_ids), output.token_ids, output.logprob, output.score)
                for output in result.outputs
            ),
            trace=self._trace(result) if is_list else None,
        )

    def _trace(self, result: Result) -> Trace | None:
        """A search may prove an output of an earlier job without passing through it, and then has no path for it."""
        self._paths = result.paths | self._paths
        best = result.outputs[0].token_ids if result.outputs else ()
        tokens = logprobs = None
        if best in self._paths:
            tokens = [*map(self._token_text, best[:-1]), ""]
            logprobs = [round(value, TRACE_DECIMALS) for value in self._paths[best]]
        if logprobs is None and result.last_kept is None:
            return None
        return Trace(tokens, logprobs, _thresholds(result.last_kept), _thresholds(result.last_finished))


def _thresholds(values: list[float] | None) -> list[float | None] | None:
    return None if values is None else [None if v == -math.inf else round(v, TRACE_DECIMALS) for v in values]
