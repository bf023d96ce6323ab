"""Exact n-best search (Stahlberg, Kulikov and Kumar 2022), many prefixes at a time.

It is exact whatever order it expands prefixes in: one is dropped only if it cannot beat γ, and γ is always the score
of n real outputs. The order only decides how many states and slots the proof takes.
"""

import math
from array import array
from collections.abc import Iterable

import numpy as np

from distsearch.search.base import Offer, Result, best_places
from distsearch.search.continuations import Continuations
from distsearch.search.dive import Dive
from distsearch.search.frontier import Frontier
from distsearch.search.lengths import Lengths
from distsearch.search.nbest import NBest, Output, Paths
from distsearch.search.tree import NO_SLOTS, Floats, Ints, Tree

# Rows that are chosen together cannot profit from each other's rise in γ, so some are wasted. To keep that waste a
# small share, a search takes one row of a batch for every STATES_PER_ROW states that it has spent.
MIN_WIDTH = 4
STATES_PER_ROW = 12
# A dive may cost a sixth of the states spent so far. The next one comes when those states have tripled.
DIVE_SHARE = 6
DIVE_SPACING = 3
DEPTH_BONUS = 1e4  # outweighs any real difference in logprob


class ExactSearch:
    def __init__(
        self,
        tree: Tree,
        start_token: int,
        lengths: Lengths,
        *,
        name: tuple[str, int],
        size: int,
        budget: int,
        seeds: Iterable[Output],
        max_open: int,
    ) -> None:
        self._tree = tree
        self._start_token = start_token
        self._lengths = lengths
        self._name = name
        self._budget = budget
        self._max_open = max_open
        self._list = NBest(size)
        for seed in seeds:
            if lengths.shortest <= len(seed.token_ids) <= lengths.longest:
                self._list.offer(seed)
        self._paths: Paths = {}
        self._frontier = Frontier(tree)
        self._states = 0
        self._expanded = array("f")  # each state's logprob, to count the floor once γ is final
        self._best_capped = -math.inf
        self._rescoring: set[int] = set()
        self._deepest = 1
        self._dive = Dive(1) if self._list.gamma == -math.inf else None
        self._next_dive = 0

    @property
    def demand(self) -> int:
        return self._dive.width if self._dive else max(MIN_WIDTH, self._states // STATES_PER_ROW)

    @property
    def finished(self) -> bool:
        return self._states >= self._budget or (self._states > 0 and not len(self._frontier.nodes))

    @property
    def _cutoff(self) -> float:
        return self._lengths.cutoff(self._list.gamma)

    def select(self, offer: Offer) -> Ints:
        count = min(offer.rows, offer.slots, self._budget - self._states)
        may_use_reserve = offer.may_use_reserve and not offer.busy
        if count <= 0 and not may_use_reserve:
            return NO_SLOTS
        if self._states == 0:
            children, rescoring = self._tree.grow_roots(1, self._start_token), NO_SLOTS
            self._tree.logprob[children] = 0.0
        elif count <= 0:
            deepest = self._tree.depth[self._frontier.nodes].argmax()
            children, rescoring = self._frontier.take(np.array([deepest]), 1, self._cutoff)
        else:
            children, rescoring = self._choose(count, offer)
        self._states += len(children)
        self._expanded.frombytes(self._tree.logprob[children].astype(np.float32).tobytes())
        if not len(rescoring):
            return children
        self._rescoring.update(rescoring.tolist())
        return np.concatenate([children, rescoring])

    def _choose(self, count: int, offer: Offer) -> tuple[Ints, Ints]:
        frontier = self._frontier
        if offer.busy:
            if self._dive:
                return NO_SLOTS, NO_SLOTS
            frontier.prune(self._cutoff)
        elif offer.pool_has_room and (chosen := self._continue_dive(count)):
            return chosen
        count = min(count, max(MIN_WIDTH, self._states // STATES_PER_ROW))
        if offer.pool_has_room and len(frontier.nodes) < self._max_open:
            # Best-first order wastes the fewest states but holds the most nodes. Short of room, go depth first.
            return frontier.take(best_places(frontier.best, count), count, self._cutoff)
        bonus = np.multiply(self._tree.depth[frontier.nodes], DEPTH_BONUS, dtype=np.float64)
        places = best_places(frontier.best + bonus, count)
        return frontier.take(places, count, self._cutoff, bonus[places])

    def _continue_dive(self, count: int) -> tuple[Ints, Ints] | None:
        if self._dive is None:
            if self._states < self._next_dive:
                return None
            width = min(self._states // DIVE_SHARE, self._max_open) // self._deepest
            if width < 2:
                return None
            self._dive = Dive(width)
        dive, frontier = self._dive, self._frontier
        cutoff = max(self._cutoff, dive.cutoff)
        places = dive.next_places(self._tree.depth[frontier.nodes], frontier.best, cutoff)
        if not len(places):
            self._dive, self._next_dive = None, self._states * DIVE_SPACING
            return None
        count = min(count, dive.left)
        children, rescoring = frontier.take(places[best_places(frontier.best[places], count)], count, cutoff)
        dive.left -= len(children)
        return children, rescoring

    def absorb(self, slots: Ints, continuations: Continuations) -> None:
        fresh = len(slots)
        while fresh and self._rescoring and (slot := slots.item(fresh - 1)) in self._rescoring:
            fresh -= 1
            self._rescoring.remove(slot)
            self._frontier.rescore(slot, continuations, fresh)
        if fresh:
            self._absorb_fresh(slots[:fresh], continuations.part(0, fresh))
        self._frontier.prune(self._cutoff)

    def _absorb_fresh(self, slots: Ints, continuations: Continuations) -> None:
        logprob = self._tree.logprob[slots][:, None]
        length = self._tree.depth[slots] + 1
        self._offer_outputs(slots, length, logprob + continuations.stop_logprob, continuations.stop_token)

        child_logprob = logprob + continuations.child_logprob
        longest = length.max()
        self._deepest = max(self._deepest, longest)
        if longest == self._lengths.longest:
            at_cap = length == longest
            self._best_capped = max(self._best_capped, child_logprob[at_cap, 0].max())
            child_logprob[at_cap] = -np.inf
        self._frontier.add(slots, child_logprob, continuations.child_token)

    def _offer_outputs(self, slots: Ints, length: Ints, logprob: Floats, stop_token: Ints) -> None:
        if self._lengths.shortest > 1:
            logprob[length < self._lengths.shortest] = -np.inf
        if self._dive:
            self._dive.saw(logprob[:, 0])
        score = logprob / length[:, None] ** self._lengths.penalty if self._lengths.penalty else logprob
        rows, columns = (score > self._list.best_left_out).nonzero()
        if not len(rows):
            return
        for place in (-score[rows, columns]).argsort():
            row, column = rows[place], columns[place]
            if score[row, column] <= self._list.best_left_out:
                break
            lineage = self._tree.lineage(slots[row])
            tokens = (*self._tree.token[lineage].tolist(), stop_token.item(row, column))
            self._list.offer(Output(score.item(row, column), tokens, logprob.item(row, column)))
            if self._list.leads(tokens):
                self._paths[tokens] = [*self._tree.logprob[lineage].tolist(), logprob.item(row, column)]

    def results(self) -> list[Result]:
        frontier, outputs = self._frontier, self._list.ranked()
        complete = not len(frontier.nodes)
        best_unexpanded = float(frontier.best.max(initial=frontier.best_dropped))
        bound = max(self._list.best_left_out, self._lengths.best_score(best_unexpanded))
        if complete:
            bound = min(bound, self._list.gamma)  # only the rounding of a length penalty could put it higher
        expanded = np.frombuffer(self._expanded, np.float32)
        result = Result(
            *self._name,
            status="proven" if complete else "budget",
            outputs=outputs,
            states=self._states,
            capped=bool(self._best_capped > self._cutoff),
            budget=self._budget,
            floor=int(np.count_nonzero(expanded > np.float32(self._cutoff))) if complete else None,
            proven=sum(output.score >= bound for output in outputs),
            bound=None if bound == -math.inf else bound,
            paths=self._paths,
        )
        return [result]

    def close(self) -> None:
        self._tree.release(self._frontier.nodes)
