"""Independent samples. The draws that have reached one prefix share its row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from distsearch.records.kinds import MBR
from distsearch.records.saved_walk import Output, Tokens
from distsearch.search.arrays import NO_INTS, Floats, Ints, best_of, joined, parted, rows_of, scrambled, seed_of
from distsearch.search.decoders.mbr import rank_by_chrf
from distsearch.search.method import EngineParts, Needs
from distsearch.search.stage import Result, Stage
from distsearch.search.tree.fetcher import Drawn, DrawRequests

SLOTS_PER_PREFIX = 64  # a sentence goes on from one prefix for this many slots of the pool, so that their ancestors fit
NO_OUTPUT = -1
DEAD_END = "a draw reached a prefix after which the length rules allow no token that the model can give"


class _Waiting(NamedTuple):
    """Draws whose next token has not been asked for."""

    node: Ints
    number: Ints


@dataclass
class Sample:
    """One sentence's draws."""

    stage: Stage
    output_of: Ints  # for each draw, its index in `outputs`
    outputs: list[Output] = field(default_factory=list)
    paths: list[Floats] = field(default_factory=list)

    def first(self, size: int) -> Result:
        indices, counts = np.unique(self.output_of[:size], return_counts=True)
        count_of = dict(zip(indices.tolist(), counts.tolist(), strict=True))
        order = sorted(count_of, key=lambda index: (-self.outputs[index].score, self.outputs[index].token_ids))
        outputs, paths = [self.outputs[index] for index in order], {}
        if order:
            paths[outputs[0].token_ids] = self.paths[order[0]]
        return Result(self.stage.seat, size, "done", outputs, paths=paths, counts=[count_of[index] for index in order])


class Draws:
    """It serves `draws` and `mbr`. A sentence is sampled once, and each size takes the first of those draws."""

    def __init__(self, parts: EngineParts) -> None:
        self.results: list[Result] = []
        self._fetcher, self._tree = parts.fetcher, parts.fetcher.tree
        self._codec, self._decoding = parts.codec, parts.decoding
        self._most_prefixes = max(1, parts.fetcher.pool.capacity // SLOTS_PER_PREFIX)
        self._waiting = _Waiting(NO_INTS, NO_INTS)
        self._running: dict[int, Sample] = {}
        self._for_mbr: dict[int, Sample] = {}  # finished, and kept for the stage that follows at once
        # By seat: the seed, the draws that have not ended, and the prefixes whose rows are awaited.
        self._seed, self._unfinished, self._awaited = np.zeros((3, parts.seats), np.int64)

    def needs(self, kind: str, sizes: Sequence[int]) -> Needs:
        return Needs(min(max(sizes), self._most_prefixes), 1, 1)

    def start(self, stages: Sequence[Stage]) -> None:
        new = []
        for stage in stages:
            seat, searches = stage.seat, stage.task.searches
            if (sample := self._for_mbr.pop(seat, None)) and sample.stage.task is stage.task:
                self._give_results(stage, sample)
                continue
            count = max((*stage.sizes, *searches.mbr))
            self._running[seat] = Sample(stage, np.full(count, NO_OUTPUT))
            self._seed[seat] = seed_of(self._decoding.draw_seed, stage.task.source)
            self._unfinished[seat], self._awaited[seat] = count, 0
            new.append(_Waiting(np.full(count, stage.root), np.arange(count)))
        self._waiting = joined(self._waiting, *new)
        self._ask()

    def held(self) -> Ints:
        return np.concatenate([self._waiting.node, self._fetcher.drawn.node])

    def drop(self, seat: int) -> None:
        self._running.pop(seat, None)
        _, self._waiting = parted(self._waiting, self._tree.seat[self._waiting.node] == seat)

    def advance(self) -> bool:
        if not self._running:
            return False
        drawn = self._fetcher.take_drawn()
        if len(drawn.node):
            self._take_in(drawn)
        return self._ask() or len(drawn.node) > 0

    def _ask(self) -> bool:
        """Deepest first, so that many draws finish some prefixes before they take slots for others."""
        tree, nodes = self._tree, self._tree.distinct(self._waiting.node)
        nodes = nodes[~self._fetcher.awaited(nodes)]
        if not len(nodes):
            return False
        chosen, _ = best_of(tree.seat[nodes], -1 / (tree.depth[nodes] + 1.0), self._most_prefixes - self._awaited)
        self._awaited += np.bincount(tree.seat[nodes[chosen]], minlength=len(self._awaited))
        asked, self._waiting = parted(self._waiting, np.isin(self._waiting.node, nodes[chosen]))
        seats, length = tree.seat[asked.node], tree.depth[asked.node] + 1
        keys = scrambled(self._seed[seats] + (asked.number << 32 | length))
        self._fetcher.ask_for_draws(
            DrawRequests(asked.node, asked.number, self._fetcher.length_rules(asked.node), keys)
        )
        return len(chosen) > 0

    def _take_in(self, drawn: Drawn) -> None:
        tree, seats = self._tree, self._tree.seat[drawn.node]
        self._awaited -= np.bincount(tree.seat[tree.distinct(drawn.node)], minlength=len(self._awaited))
        dead = drawn.logprob == -np.inf
        ends = (
            dead
            | np.isin(drawn.token, self._codec.stop_ids)
            | (tree.depth[drawn.node] + 1 == self._fetcher.longest[seats])
        )
        going = rows_of(drawn, (~ends).nonzero()[0])
        distinct, index_of = _without_repeats(going)
        nodes = tree.children(distinct.node, distinct.token, distinct.logprob)
        self._waiting = joined(self._waiting, _Waiting(nodes[index_of], going.number))
        if ends.any():
            self._finish(rows_of(drawn, (ends & ~dead).nonzero()[0]))
            self._unfinished -= np.bincount(seats[ends], minlength=len(self._unfinished))
            for seat in np.unique(seats[ends & (self._unfinished[seats] == 0)]).tolist():
                sample = self._running.pop(seat)
                self._give_results(sample.stage, sample)
                if sample.stage.kind != MBR and sample.stage.task.searches.mbr:
                    self._for_mbr[seat] = sample

    def _finish(self, ended: Drawn) -> None:
        """All draws of one output end in the same step, since they have shared every row."""
        distinct, index_of = _without_repeats(ended)
        token_ids, paths = self._tree.spell(distinct.node, distinct.token, distinct.logprob)
        numbers, bounds = ended.number[index_of.argsort()], pairwise([0, *np.bincount(index_of).cumsum().tolist()])
        columns = self._tree.seat[distinct.node].tolist(), token_ids, distinct.logprob.tolist(), paths, bounds
        for seat, ids, logprob, path, (start, end) in zip(*columns, strict=True):
            sample = self._running[seat]
            sample.output_of[numbers[start:end]] = len(sample.outputs)
            sample.outputs.append(Output(sample.stage.lengths.score(logprob, len(ids)), ids, logprob))
            sample.paths.append(path[-len(ids) :].copy())

    def _give_results(self, stage: Stage, sample: Sample) -> None:
        self.results += ranked(stage, [self._first_draws(sample, size) for size in stage.sizes])

    def _first_draws(self, sample: Sample, size: int) -> Result:
        if NO_OUTPUT in sample.output_of[:size]:
            return Result(sample.stage.seat, size, "skipped", reason=DEAD_END)
        result, longest = sample.first(size), sample.stage.lengths.longest
        result.states = _count_prefixes(output.token_ids for output in result.outputs)
        result.capped = not self._decoding.open_ended and any(len(each.token_ids) == longest for each in result.outputs)
        return result


def ranked(stage: Stage, results: list[Result]) -> list[Result]:
    """For `mbr`, by their mean chrF."""
    if stage.kind == MBR:
        rank_by_chrf([result for result in results if result.outputs], stage.codec)
    return results


def _without_repeats(drawn: Drawn) -> tuple[Drawn, Ints]:
    """One draw for each continuation, and every draw's index among those."""
    _, firsts, index_of = np.unique(drawn.node << 32 | drawn.token, return_index=True, return_inverse=True)
    return rows_of(drawn, firsts), index_of


def _count_prefixes(outputs: Iterable[Tokens]) -> int:
    """How many distinct prefixes these outputs continue, with the empty one."""
    count = 1
    for before, prefix in pairwise([(), *sorted(output[:-1] for output in outputs)]):
        differing = (index for index, (one, other) in enumerate(zip(before, prefix, strict=False)) if one != other)
        count += len(prefix) - next(differing, len(before))
    return count
