"""The logprob of given outputs, by teacher forcing through the same tree and decoder as the searches."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from distsearch.records import Unsearchable
from distsearch.records.saved_walk import Output, Tokens
from distsearch.search.arrays import NO_INTS, Ints, joined, parted
from distsearch.search.method import EngineParts, Needs
from distsearch.search.stage import Result, Stage
from distsearch.search.tree.fetcher import Fetcher

Key = TypeVar("Key")


class _Reached(NamedTuple):
    """How far each output has come."""

    output: NDArray[np.object_]  # its key and its tokens
    node: Ints


class Forced(Generic[Key]):
    """All outputs that are being scored. Each has a key of the caller's."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self._reached = _Reached(np.empty(0, object), NO_INTS)

    def start(self, new: Sequence[tuple[Key, int, Tokens]]) -> None:
        """Each with its sentence's root."""
        outputs = np.fromiter(((key, token_ids) for key, _, token_ids in new), object, len(new))
        self._ask(_Reached(outputs, np.array([root for _, root, _ in new], np.int64)))

    def held(self) -> Ints:
        return self._reached.node

    def drop(self, seat: int) -> None:
        _, self._reached = parted(self._reached, self._fetcher.tree.seat[self._reached.node] == seat)

    def advance(self) -> list[tuple[Key, Tokens, float]] | None:
        """Returns the outputs that have their logprob, or None if no row had come."""
        fetcher = self._fetcher
        if not len(self._reached.node) or (waits := fetcher.awaited(self._reached.node)).all():
            return None
        self._reached, ready = parted(self._reached, waits)
        tokens, is_last = self._next_tokens(ready)
        logprobs = fetcher.continuations.logprob_with(ready.node, tokens)
        ends = (is_last > 0) & ~np.isnan(logprobs) | (logprobs == -np.inf)
        moves = ~ends & ~np.isnan(logprobs)
        ready.node[moves] = fetcher.tree.children(ready.node[moves], tokens[moves], logprobs[moves])
        ended, ready = parted(ready, ends)
        self._ask(ready)
        return [(*output, logprob) for output, logprob in zip(ended.output, logprobs[ends].tolist(), strict=True)]

    def _ask(self, reached: _Reached) -> None:
        fetcher, (tokens, _) = self._fetcher, self._next_tokens(reached)
        lacking = np.isnan(fetcher.continuations.logprob_with(reached.node, tokens)) & ~fetcher.awaited(reached.node)
        fetcher.ask_for_tokens(reached.node[lacking], tokens[lacking])
        self._reached = joined(self._reached, reached)

    def _next_tokens(self, reached: _Reached) -> Ints:
        """Each output's next token, and whether that is its last."""
        pairs = zip(reached.output, self._fetcher.tree.depth[reached.node].tolist(), strict=True)
        return np.array([(ids[depth], depth + 1 == len(ids)) for (_, ids), depth in pairs], np.int64).reshape(-1, 2).T


class References:
    def __init__(self, parts: EngineParts) -> None:
        self.results: list[Result] = []
        self._forced = Forced[tuple[Stage, int]](parts.fetcher)

    def needs(self, kind: str, sizes: Sequence[int]) -> Needs:
        return Needs(len(sizes), 1, 1)

    def start(self, stages: Sequence[Stage]) -> None:
        new = []
        for stage in stages:
            for number, text in stage.task.references:
                try:
                    new.append(((stage, number), stage.root, _encode(stage, text)))
                except Unsearchable as error:
                    self.results.append(Result(stage.seat, number, "skipped", reason=str(error)))
        self._forced.start(new)

    def held(self) -> Ints:
        return self._forced.held()

    def drop(self, seat: int) -> None:
        self._forced.drop(seat)

    def advance(self) -> bool:
        scored = self._forced.advance()
        for (stage, number), token_ids, logprob in scored or ():
            if logprob == -np.inf:
                self.results.append(Result(stage.seat, number, "skipped", reason="its probability is zero"))
            else:
                output = Output(stage.lengths.score(logprob, len(token_ids)), token_ids, logprob)
                self.results.append(Result(stage.seat, number, "done", [output], len(token_ids)))
        return scored is not None


def _encode(stage: Stage, text: str) -> Tokens:
    token_ids = stage.codec.encode_output(stage.task.source, text)
    if stage.decoding.open_ended and not (token_ids := token_ids[:-1]):
        raise Unsearchable("the reference is empty, and an open-ended one has no stop token to score")
    if len(token_ids) > stage.max_length:
        raise Unsearchable(f"the reference has {len(token_ids)} tokens, and max_length is {stage.max_length}")
    return token_ids
