"""One task on its way through the engine: its stages in order, each seeded by those before it, and their records."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from itertools import count, zip_longest

from distsearch.constraints.guides import Guides
from distsearch.records import Decoding, Hypothesis, Record, Status, Task, Trace, Unsearchable
from distsearch.records.errors import ConstraintFailure
from distsearch.records.kinds import BEAM, EVENT, REFERENCE, search_kind
from distsearch.records.saved_walk import Output, ResumableTask
from distsearch.search.judges.choice import Judges
from distsearch.search.lengths import Lengths
from distsearch.search.protocol import Codec
from distsearch.search.stage import TRACE_DECIMALS, Paths, Result, Stage
from distsearch.search.tree.prompts import Stretch

Name = tuple[str, int]
SEED_BEAM, MAX_SEED_BEAM = 10, 100
MISSPELT = "the tokenizer decodes an output to other text than its tokens spell, so the constraint cannot be kept"


def unfinished(task: Task, names: Iterable[Name], status: Status, reason: str | None) -> list[Record]:
    return [Record(task.setup, task.line, task.source, search, size, status, reason) for search, size in names]


class RunningTask:
    """Raises Unsearchable if none of the task's searches can run."""

    def __init__(
        self,
        task: Task,
        codec: Codec,
        decoding: Decoding,
        token_text: Callable[[int], str],
        guides: Guides,
        judges: Judges,
    ) -> None:
        if not task.source.strip():
            raise Unsearchable("the line is blank")
        self.task = task
        codec = codec.with_fields(task.fields) if task.fields and decoding.prompt else codec
        self.context = codec.encode_source(task.source)
        self.guide = guides.of_line(task, codec.spelling)
        self.seat = self.root = -1
        self.stretch: Stretch  # the last of its context, once it has a seat
        sizes: dict[str, list[int]] = {}
        for kind, size in task.wanted:
            sizes.setdefault(kind, []).append(size)
        if size := self._seed_beam():
            sizes = {BEAM: [*sizes.pop(BEAM, ()), size], **sizes}
        self._unwanted = BEAM, size
        self.stages = deque(sizes.items())  # those that have not started
        self.kind = ""  # of the running stage
        self.lacking: list[int] = []  # the sizes that it has yet to give

        self._codec, self._decoding = codec, decoding
        self._token_text = token_text
        self.lengths = Lengths.of_sentence(decoding, self.context)
        self._judge = judges.of_line(task, codec, self.lengths.longest) if EVENT in sizes else None
        self._found = {seed.token_ids: Output(seed.score, seed.token_ids, seed.logprob) for seed in task.seeds}
        self._texts: dict[tuple[int, ...], str] = {}
        self._paths: Paths = {}

    def _seed_beam(self) -> int:
        """The size of a beam that only finds outputs for the exact lists to start from, or 0 if they need none.

        A dive follows the likeliest prefixes. Under some constraints, those may never come to a match. So this beam
        keeps places by distance to one, even under a schema, where the beams that a user asks for do not.
        """
        task, guide = self.task, self.guide
        if not (guide and guide.constraint.can_stray and (task.searches.exact or task.searches.lengths)):
            return 0
        size = min(max([SEED_BEAM, *task.searches.exact]), MAX_SEED_BEAM)
        if isinstance(task, ResumableTask) and task.saved:
            return 0
        if guide.constraint.can_wait and max(task.searches.beams, default=0) >= size:
            return 0
        return next(each for each in count(size) if each not in task.searches.beams)

    def next_stage(self) -> Stage:
        self.kind, sizes = self.stages.popleft()
        self.lacking = sizes.copy()
        rules = self.lengths, self.context.max_length, self._found.values(), self._codec, self._decoding, self.guide
        return Stage(self.seat, self.root, self.task, self.kind, sizes, *rules, self._judge)

    def record(self, result: Result) -> Record | None:
        task = self.task
        self.lacking.remove(result.size)
        if (self.kind, result.size) == self._unwanted:
            self._found |= {output.token_ids: output for output in result.outputs}
            self._paths |= result.paths
            return None
        if result.reason:
            return unfinished(task, [(self.kind, result.size)], result.status, result.reason)[0]
        kind = search_kind(self.kind)
        is_list, texts = kind.ranks_outputs, [self._text(output.token_ids) for output in result.outputs]
        try:
            if self.guide and self.kind != REFERENCE and not all(self.guide.constraint.check(texts)):
                raise ConstraintFailure(MISSPELT)
        except ConstraintFailure as failure:
            return unfinished(task, [(self.kind, result.size)], "failed", str(failure))[0]
        if is_list and self.stages:
            self._found |= {output.token_ids: output for output in result.outputs}
        return Record(
            task.setup,
            task.line,
            task.source,
            self.kind,
            result.size,
            result.status,
            budget=result.budget,
            states=result.states,
            floor=result.floor,
            floor_estimate=result.floor_estimate,
            proven=result.proven,
            bound=result.bound,
            capped=result.capped,
            mass=math.fsum(math.exp(output.logprob) for output in result.outputs) if is_list else result.mass,
            mass_bound=result.mass_bound,
            estimate=result.estimate,
            estimate_error=result.estimate_error,
            text_gap=result.text_gap,
            hypotheses=tuple(
                Hypothesis(text.strip() if kind.bounds_mass else text, ids, logprob, score, drawn)
                for text, (score, ids, logprob), drawn in zip_longest(texts, result.outputs, result.counts or ())
            ),
            trace=self._trace(result) if is_list else None,
        )

    def _text(self, token_ids: tuple[int, ...]) -> str:
        """A sentence's lists overlap, and decoding is slow."""
        if token_ids not in self._texts:
            self._texts[token_ids] = self._codec.decode(token_ids)
        return self._texts[token_ids]

    def _trace(self, result: Result) -> Trace | None:
        """A search may prove an output of an earlier job without passing through it, and then has no path for it."""
        self._paths = result.paths | self._paths
        best = result.outputs[0].token_ids if result.outputs else ()
        tokens = logprobs = None
        if best in self._paths:
            tokens = [
                *map(self._token_text, best[:-1]),
                "" if best[-1] in self._codec.stop_ids else self._token_text(best[-1]),
            ]
            logprobs = self._paths[best].round(TRACE_DECIMALS).tolist()
        if logprobs is None and result.last_kept is None:
            return None
        return Trace(tokens, logprobs, result.last_kept, result.last_finished)
