"""The logprob of given outputs, by teacher forcing through the same tree and decoder as the searches."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from distsearch.records import Unsearchable
from distsearch.search.arrays import NO_INTS, Ints, joined, parted
from distsearch.search.base import EngineParts, Needs, Result, Stage
from distsearch.search.nbest import Output, Tokens


class _Reference(NamedTuple):
    stage: Stage
    number: int
    token_ids: Tokens


class _Reached(NamedTuple):
    """How far each running reference has come."""

    reference: Ints
    node: Ints


class References:
    def __init__(self, parts: EngineParts) -> None:
        self.results: list[Result] = []
        self._fetcher, self._codec = parts.fetcher, parts.codec
        self._references: dict[int, _Reference] = {}
        self._keys = count()
        self._reached = _Reached(NO_INTS, NO_INTS)

    def needs(self, kind: str, sizes: Sequence[int]) -> Needs:
        return Needs(len(sizes), 1, 1)

    def start(self, stages: Sequence[Stage]) -> None:
        new = {}
        for stage in stages:
            for number, text in stage.task.references:
                try:
                    new[next(self._keys)] = _Reference(stage, number, self._encode(stage, text))
                except Unsearchable as error:
                    self.results.append(Result(stage.seat, number, "skipped", reason=str(error)))
        self._references |= new
        roots = np.array([reference.stage.root for reference in new.values()], np.int64)
        self._reached = joined(self._reached, _Reached(np.array(list(new), np.int64), roots))

    def held(self) -> Ints:
        return self._reached.node

    def drop(self, seat: int) -> None:
        dropped, self._reached = parted(self._reached, self._fetcher.tree.seat[self._reached.node] == seat)
        for key in dropped.reference.tolist():
            del self._references[key]

    def advance(self) -> bool:
        if not self._references:
            return False
        fetcher, tree = self._fetcher, self._fetcher.tree
        waiting, ready = parted(self._reached, fetcher.awaited(self._reached.node))
        if not len(ready.node):
            return False
        tokens, is_last = self._next_tokens(ready)
        logprobs = fetcher.known.logprob_with(ready.node, tokens)
        ends = (is_last > 0) & ~np.isnan(logprobs) | (logprobs == -np.inf)
        for key, logprob in zip(ready.reference[ends].tolist(), logprobs[ends].tolist(), strict=True):
            self._end(self._references.pop(key), logprob)
        moves = ~ends & ~np.isnan(logprobs)
        ready.node[moves] = tree.children(ready.node[moves], tokens[moves], logprobs[moves])
        _, ready = parted(ready, ends)
        tokens, _ = self._next_tokens(ready)
        lacking = np.isnan(fetcher.known.logprob_with(ready.node, tokens)) & ~fetcher.awaited(ready.node)
        fetcher.ask_for_token(ready.node[lacking], tokens[lacking])
        self._reached = joined(waiting, ready)
        return True

    def _next_tokens(self, reached: _Reached) -> Ints:
        """Each reference's next token, and whether that is its last."""
        outputs = (self._references[key].token_ids for key in reached.reference.tolist())
        depths = self._fetcher.tree.depth[reached.node].tolist()
        pairs = [(output[depth], depth + 1 == len(output)) for output, depth in zip(outputs, depths, strict=True)]
        return np.array(pairs, np.int64).reshape(-1, 2).T

    def _encode(self, stage: Stage, text: str) -> Tokens:
        token_ids = self._codec.encode_output(stage.task.source, text)
        if len(token_ids) > stage.max_length:
            raise Unsearchable(f"the reference has {len(token_ids)} tokens, and max_length is {stage.max_length}")
        return token_ids

    def _end(self, reference: _Reference, logprob: float) -> None:
        stage, number, token_ids = reference
        if logprob == -np.inf:
            self.results.append(Result(stage.seat, number, "skipped", reason="its probability is zero"))
        else:
            output = Output(stage.lengths.score(logprob, len(token_ids)), token_ids, logprob)
            self.results.append(Result(stage.seat, number, "done", [output], len(token_ids)))
