"""Beam search, at all sizes and for all sentences at once. Beams that hold the same prefix share its row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distsearch.records.saved_walk import Output
from distsearch.search.arrays import (
    NO_FLOATS,
    NO_INTS,
    ROUNDING,
    Bools,
    Floats,
    Ints,
    best_of,
    joined,
    lengthened,
    parted,
    rows_of,
    run_starts,
    spans,
)
from distsearch.search.decoders.banks import Banks, Candidates
from distsearch.search.method import EngineParts, Needs
from distsearch.search.stage import TRACE_DECIMALS, Result, Stage

FEW_CHILDREN = 8  # up to this many for each prefix, it is faster to rank them all than to rule some out first


class _Live(NamedTuple):
    """The prefixes of all beams. Those of one beam stand together, best first."""

    beam: Ints
    node: Ints


class _Finished(NamedTuple):
    """The lists of all beams."""

    beam: Ints
    parent: Ints
    token: Ints
    logprob: Floats
    score: Floats


class Beams:
    """A running beam has a number, which is its row in the tables here."""

    def __init__(self, parts: EngineParts) -> None:
        self.results: list[Result] = []
        self._fetcher = parts.fetcher
        self._tree, self._continuations = parts.fetcher.tree, parts.fetcher.continuations
        self._live = _Live(NO_INTS, NO_INTS)
        self._finished = _Finished(NO_INTS, NO_INTS, NO_INTS, NO_FLOATS, NO_FLOATS)
        self._free: list[int] = []
        self._rules = np.zeros((0, 4), np.int64)  # the size, the shortest and longest length, and the seat
        self._penalty, self._cutoff, self._states = NO_FLOATS, NO_FLOATS, NO_INTS
        self._is_banked = np.zeros(0, bool)  # it keeps places by distance to a match
        self._banks = Banks(parts.fetcher)
        self._cut_off = NO_FLOATS  # the best prefix that could not have become a match within the length limit
        self._thresholds = np.zeros((0, 2, parts.codec.max_length))  # `last_kept` and `last_finished` by step

    def needs(self, kind: str, sizes: Sequence[int]) -> Needs:
        return Needs(max(sizes), min(max(sizes), self._fetcher.window), max(sizes))

    def start(self, stages: Sequence[Stage]) -> None:
        new = [(stage, size) for stage in stages for size in stage.sizes]
        self._grow(len(new) - len(self._free))
        root_of = {stage.seat: self._root(stage) for stage in stages}
        beams, roots = np.array([self._free.pop() for _ in new]), np.array([root_of[stage.seat] for stage, _ in new])
        self._is_banked[beams] = [_keeps_banks(stage, size) for stage, size in new]
        self._rules[beams] = [(size, stage.lengths.shortest, stage.lengths.longest, stage.seat) for stage, size in new]
        self._penalty[beams] = [stage.lengths.penalty for stage, _ in new]
        self._states[beams], self._cutoff[beams], self._cut_off[beams] = 0, -np.inf, -np.inf
        self._live = joined(self._live, _Live(beams, roots))
        self._banks.ask(roots[self._is_banked[beams]])
        self._fetcher.ask(roots, self._rules[beams, 0])

    def _root(self, stage: Stage) -> int:
        """Under a constraint a beam has narrower masks than a proof may have, and so a tree of its own."""
        if stage.guide is None:
            return stage.root
        return int(self._tree.roots(np.array([stage.seat]), self._tree.token[[stage.root]], is_wary=True)[0])

    def held(self) -> Ints:
        return np.concatenate([self._live.node, self._finished.parent])

    def drop(self, seat: int) -> None:
        dropped, self._live = parted(self._live, self._tree.seat[self._live.node] == seat)
        _, self._finished = parted(self._finished, self._tree.seat[self._finished.parent] == seat)
        self._free += set(dropped.beam.tolist())

    def advance(self) -> bool:
        if not len(self._live.node):
            return False
        waits = np.zeros(len(self._states), bool)
        waits[self._live.beam[self._fetcher.awaited(self._live.node)]] = True
        waiting, ready = parted(self._live, waits[self._live.beam])
        if not len(ready.node):
            return False
        starts = run_starts(ready.beam)
        beams, counts = ready.beam[starts], np.diff(starts, append=len(ready.node))
        group = np.arange(len(beams)).repeat(counts)
        size, shortest, longest, _ = self._rules[beams].T
        length = self._tree.depth[ready.node[starts]] + 1
        at_cap = length == longest

        children, last_kept = self._best_children(ready.node, group, size)
        goes = self._has_enough_children(ready.node, group, size, last_kept)
        is_greedy, least_stop = size == 1, last_kept
        if (banked := self._is_banked[beams]).any():
            children, last_kept, least_stop = self._banks.share_out(
                children, last_kept, ready.node, group, banked, size
            )
            is_greedy &= ~banked
        stops = self._stops(ready.node, group, np.where(at_cap, -np.inf, least_stop), goes & (length >= shortest))
        rivals = joined(stops, rows_of(children, (~(at_cap | banked)[children.group]).nonzero()[0]))
        ranked, last_finished = best_of(rivals.group, rivals.logprob, size)
        finished = rows_of(stops, ranked[ranked < len(stops.group)])
        self._finish(beams, finished)
        # Greedy search keeps one continuation in all, whether or not it is a stop.
        self._thresholds[beams, 0, length - 1] = np.where(is_greedy, last_finished, last_kept)
        self._thresholds[beams, 1, length - 1] = last_finished
        self._states[beams] += counts * goes

        # A prefix that cannot beat the list only displaces others that cannot, so dropping it changes nothing.
        children = rows_of(children, (children.logprob > self._cutoff[beams][children.group]).nonzero()[0])
        has_children = np.bincount(children.group, minlength=len(beams)) > 0
        ends = at_cap | ~has_children
        ends[finished.group] |= is_greedy[finished.group]
        over = ends & goes
        capped = at_cap & has_children
        if self._fetcher.is_guided.any():
            np.maximum.at(self._cut_off, ready.beam, self._tree.cut_off[ready.node])
            capped |= self._cut_off[beams] > self._cutoff[beams]
        self._end(beams[over], length[over], capped[over])
        children = rows_of(children, (goes & ~ends)[children.group].nonzero()[0])
        next_level = _Live(beams[children.group], self._ask(children, size, banked))
        self._live = joined(waiting, rows_of(ready, (~goes[group]).nonzero()[0]), next_level)
        return True

    def _best_children(self, nodes: Ints, group: Ints, size: Ints) -> tuple[Candidates, Floats]:
        """Each beam's best among the known children, and the logprob of the last."""
        counts = np.minimum(self._tree.stored_children[nodes], size[group])
        if counts.sum() > FEW_CHILDREN * len(nodes):
            indices, _, logprob = self._continuations.children(nodes, 0, np.minimum(counts, 2))
            _, least = best_of(group[indices], logprob, size)
            counts = np.minimum(
                counts, self._continuations.count_above(nodes, np.nextafter(least * ROUNDING, -np.inf)[group])
            )
        indices, token, logprob = self._continuations.children(nodes, 0, counts)
        chosen, least = best_of(group[indices], logprob, size)
        indices = indices[chosen]
        return Candidates(group[indices], nodes[indices], token[chosen], logprob[chosen]), least

    def _has_enough_children(self, nodes: Ints, group: Ints, size: Ints, last_kept: Floats) -> Bools:
        """A beam waits for more children of a prefix whose last known child is good enough for it."""
        enough = np.ones(len(size), bool)
        stored = self._tree.stored_children[nodes]
        if len(short := (stored < size[group]).nonzero()[0]):
            short = short[self._continuations.child_logprob(nodes[short], stored[short] - 1) > last_kept[group[short]]]
            self._fetcher.ask_for_more(nodes[short], size[group[short]])
            enough[group[short]] = False
        return enough

    def _stops(self, nodes: Ints, group: Ints, threshold: Floats, may_stop: Bools) -> Candidates:
        indices, token, logprob = self._continuations.stops(nodes)
        group = group[indices]
        chosen = ((logprob >= threshold[group]) & (logprob > -np.inf) & may_stop[group]).nonzero()[0]
        return Candidates(group[chosen], nodes[indices[chosen]], token[chosen], logprob[chosen])

    def _finish(self, beams: Ints, stops: Candidates) -> None:
        if not len(stops.group):
            return
        beam, size = beams[stops.group], self._rules[:, 0]
        score = stops.logprob / (self._tree.depth[stops.parent] + 1) ** self._penalty[beam]
        offered = joined(self._finished, _Finished(beam, stops.parent, stops.token, stops.logprob, score))
        listed, gamma = best_of(offered.beam, offered.score, size)
        self._finished = rows_of(offered, listed)
        # Greedy search ends at its first stop, even if a length penalty would let a longer output win.
        cutoff = gamma[beam] * self._rules[beam, 2] ** self._penalty[beam]
        self._cutoff[beam] = np.where((size[beam] == 1) & ~self._is_banked[beam], stops.logprob, cutoff)

    def _ask(self, children: Candidates, size: Ints, banked: Bools) -> Ints:
        nodes = self._tree.children(children.parent, children.token, children.logprob)
        if banked.any():
            self._banks.ask(nodes[banked[children.group]])
        window, wanted = self._fetcher.window, None
        if size.max() > window:
            # A wide beam's best few prefixes often have more children in its next level than a window holds.
            size, rank = size[children.group], np.arange(len(nodes)) - children.group.searchsorted(children.group)
            wanted = np.where((size > window) & (rank * window < size), size, 0)
        self._fetcher.ask(nodes, wanted)
        return nodes

    def _end(self, beams: Ints, steps: Ints, capped: Bools) -> None:
        if not len(beams):
            return
        results = {}
        indices, step = spans(np.zeros_like(steps), steps)
        thresholds = self._thresholds[beams[indices], :, step].T.round(TRACE_DECIMALS)
        kept, finished = lists_of_thresholds = thresholds.tolist()
        for row, index in np.argwhere(thresholds == -np.inf).tolist():
            lists_of_thresholds[row][index] = None
        columns = beams, self._rules[beams], self._states[beams], steps.cumsum() - steps, steps.cumsum(), capped
        for beam, rules, states, start, end, is_capped in zip(*(column.tolist() for column in columns), strict=True):
            results[beam] = result = Result(rules[3], rules[0], "done", [], states, capped=is_capped)
            result.last_kept, result.last_finished = kept[start:end], finished[start:end]
        lists, self._finished = parted(self._finished, np.isin(self._finished.beam, beams, kind="table"))
        lists = rows_of(lists, np.argsort(-lists.score, kind="stable"))
        token_ids, paths = self._tree.spell(lists.parent, lists.token, lists.logprob)
        outputs = map(Output._make, zip(lists.score.tolist(), token_ids, lists.logprob.tolist(), strict=True))
        for index, (beam, output) in enumerate(zip(lists.beam.tolist(), outputs, strict=True)):
            result = results[beam]
            if not result.outputs:
                result.paths[output.token_ids] = paths[index, -len(output.token_ids) :].copy()
            result.outputs.append(output)
        self.results += results.values()
        self._free += results

    def _grow(self, lacking: int) -> None:
        if lacking > 0:
            count = len(self._states) + max(lacking, len(self._states))
            self._free += range(len(self._states), count)
            self._is_banked = lengthened(self._is_banked, count)
            self._rules, self._states = lengthened(self._rules, count), lengthened(self._states, count)
            self._penalty, self._cutoff = lengthened(self._penalty, count), lengthened(self._cutoff, count)
            self._thresholds, self._cut_off = lengthened(self._thresholds, count), lengthened(self._cut_off, count)


def _keeps_banks(stage: Stage, size: int) -> bool:
    """Where a match can be put off, and in a beam that no one asked for, which seeds an exact search."""
    return stage.guide is not None and (stage.guide.constraint.can_wait or size not in stage.task.searches.beams)
