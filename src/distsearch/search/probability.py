"""Bounds on the total probability of the search space: under a constraint, the chance that the output matches.

Every output is found already, or lies below an open prefix or a dropped one. No prefix's completions are likelier
together than it is. So the found outputs are a lower bound, and with the open and dropped prefixes an upper bound.
Expanding the likeliest open prefix first closes the gap fastest.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from distsearch.records.frontier import Cut, Frontier, Outlook, Output, Piece, ResumableTask
from distsearch.records.open_tree import OpenTree
from distsearch.records.sums import Sums, TextSum
from distsearch.search.arrays import NO_INTS, Bools, Floats, Ints, joined, parted, rows_of
from distsearch.search.base import EngineParts, Needs, Result, Stage
from distsearch.search.nbest import spell
from distsearch.search.open_nodes import WIDENING, OpenNodes, OpenTable
from distsearch.search.transplant import give_away, lift, most_shares, plant

TEXTS = 100  # that a record lists
# A search has one row under way for every STATES_PER_ROW states that it has spent, so few are expanded in vain.
MIN_WIDTH, STATES_PER_ROW, USUAL_WIDTH = 4, 4, 8
MAX_OPEN = 200_000  # nodes of one search; past this the unlikeliest quarter is dropped, which bounds its memory
SLACK = 1e-5  # covers the rounding of a sum over the vocabulary, from which children are then subtracted
MAX_VOCABULARY = 2**21
DEPTH_BONUS = 256.0


class _Awaited(NamedTuple):
    seat: Ints
    node: Ints
    taken: Ints
    is_new: Ints  # 1 for a new state, and 0 for one that needs more children


@dataclass
class _Search:
    stage: Stage
    sums: Sums
    budget: int  # for a piece, its allowance
    is_piece: bool = False


class Probabilities:
    def __init__(self, parts: EngineParts) -> None:
        self.results: list[Result] = []
        self.ended: list[tuple[int, Frontier | Cut]] = []
        self._fetcher, self._tree, self._codec = parts.fetcher, parts.fetcher.tree, parts.codec
        self._tolerance, self._max_width = parts.decoding.tolerance, parts.rows_at_once
        self._searches: dict[int, _Search] = {}
        self._table = OpenTable(parts.fetcher)
        self._awaited = _Awaited(NO_INTS, NO_INTS, NO_INTS, NO_INTS)
        self._woken: list[int] = []
        # By seat. The states of other pieces only widen this one's batches.
        self._states, self._elsewhere, self._shortest = np.zeros((3, parts.seats), np.int64)

    def needs(self, kind: str, sizes: Sequence[int]) -> Needs:
        return Needs(USUAL_WIDTH, self._fetcher.window + 1, TEXTS, sums=True)

    def start(self, stages: Sequence[Stage]) -> None:
        for stage in stages:
            seat, task = stage.seat, stage.task
            search = self._searches[seat] = _Search(stage, Sums(), task.searches.budget)
            self._states[seat], self._elsewhere[seat], self._shortest[seat] = 1, 0, stage.lengths.shortest
            if not isinstance(task, ResumableTask) or not self._resume(search, task):
                self._ask(np.array([seat]), np.array([stage.root]))

    def held(self) -> Ints:
        return np.concatenate([self._table.held(), self._awaited.node])

    def drop(self, seat: int) -> None:
        del self._searches[seat]
        self._table.remove(self._table.still_open(seat))
        _, self._awaited = parted(self._awaited, self._awaited.seat == seat)
        self._woken = [other for other in self._woken if other != seat]

    def advance(self) -> bool:
        if not self._searches:
            return False
        self._awaited, come = parted(self._awaited, self._fetcher.awaited(self._awaited.node))
        served, self._woken = sorted({*come.seat.tolist(), *self._woken}), []
        if not served:
            return False
        self._absorb(come)
        nodes, seats = self._table.nodes, len(self._states)
        places = (nodes.best > -np.inf).nonzero()[0]
        open_counts = np.bincount(nodes.seat[places], minlength=seats)
        unexplored = np.bincount(nodes.seat[places], self._tree.unexplored[nodes.node[places]], seats)
        under_way = np.bincount(self._awaited.seat, minlength=seats)
        counts, diving = np.zeros(seats, np.int64), np.zeros(seats, bool)
        for seat in served:
            search, states = self._searches[seat], int(self._states[seat])
            gap = float(unexplored[seat]) + search.sums.dropped
            is_close = gap <= self._allowed_gap(search)
            # However unlikely all matches are, a record should show one, so it then goes depth first until it has.
            diving[seat] = is_close and not (search.is_piece or search.sums.texts)
            if open_counts[seat] and states < search.budget and (diving[seat] or not is_close):
                width = min(max((states + self._elsewhere[seat]) // STATES_PER_ROW, MIN_WIDTH), self._max_width)
                counts[seat] = max(0, min((MIN_WIDTH if is_close else width) - under_way[seat], search.budget - states))
                if open_counts[seat] > MAX_OPEN:
                    self._drop_unlikeliest(seat)
            elif not under_way[seat]:
                self._conclude(search, gap, is_done=is_close or not open_counts[seat])
        self._expand(counts, diving)
        return True

    def runs(self, seat: int) -> bool:
        return seat in self._searches

    def expanded(self, seat: int) -> int:
        return int(self._states[seat])

    def outputs(self, seat: int) -> Sequence[Output]:
        return ()  # pieces have no γ to share

    def offer(self, seat: int, outputs: Iterable[Output]) -> None:
        pass

    def outlooks(self) -> dict[int, Outlook]:
        return {seat: Outlook(self.expanded(seat), None) for seat in self._searches}

    def frontier(self, seat: int) -> Frontier:
        """Its first entries are the seat's nodes in the table, in their order."""
        search, own = self._searches[seat], rows_of(self._table.nodes, self._table.still_open(seat))
        awaited, _ = parted(self._awaited, self._awaited.seat == seat)
        unread, needy = parted(awaited, awaited.is_new > 0)
        entries, taken = np.concatenate([own.node, needy.node]), np.concatenate([own.taken, needy.taken])
        tree = lift(self._fetcher, entries, taken, np.full(len(entries), -np.inf), unread.node)
        tree.unexplored[len(entries) :] = np.exp(self._tree.logprob[unread.node])
        sums = replace(search.sums, texts=dict(search.sums.texts))
        return Frontier(search.stage.kind, {1: self.expanded(seat)}, tree=tree, sums=sums)

    def cut(self, seat: int, pieces: int) -> Cut | None:
        search, spent = self._searches[seat], self.expanded(seat)
        shares = most_shares(pieces, spent + int(self._elsewhere[seat]), search.budget - spent)
        must_share = pieces > 0 or not search.is_piece
        if must_share and shares == 1:
            return None
        whole = self.frontier(seat)
        entries = give_away(self._table, seat, whole.tree, np.full(len(whole.tree.node), -np.inf), shares)
        if must_share and len(entries) == 1:
            return None
        kept, *given = (self._piece(search, whole, chosen) for chosen in entries)
        assert kept.sums
        search.sums, search.is_piece = Sums(allowed_gap=kept.sums.allowed_gap), True
        search.budget = (search.budget - spent) // (1 + len(given))
        self._states[seat], self._elsewhere[seat] = 0, self._elsewhere[seat] + spent
        return Cut(replace(whole, tree=OpenTree.empty()), spent, tuple(given), Piece(kept, search.budget))

    def _allowed_gap(self, search: _Search) -> float:
        return search.sums.allowed_gap if search.is_piece else self._tolerance

    def _piece(self, search: _Search, whole: Frontier, chosen: Bools) -> Frontier:
        """Each piece must shrink its unexplored probability by the factor that the whole still needs."""
        allowed = max(0.0, self._allowed_gap(search) - search.sums.dropped)
        share = float(whole.tree.unexplored[chosen].sum()) / (float(whole.tree.unexplored.sum()) or 1.0)
        return replace(whole.blank(), tree=whole.tree.only(chosen), sums=Sums(allowed_gap=allowed * share))

    def _resume(self, search: _Search, task: ResumableTask) -> bool:
        seat, kind = search.stage.seat, search.stage.kind
        earlier = next((old for old in task.frontiers if old.search == kind and old.expanded <= search.budget), None)
        if earlier is None:
            return False
        assert earlier.sums
        search.sums = replace(earlier.sums, texts=dict(earlier.sums.texts))
        if task.allowance is not None:
            search.is_piece, search.budget = True, task.allowance
        self._states[seat], self._elsewhere[seat] = earlier.expanded, task.spent_elsewhere
        unread = plant(self._fetcher, self._table, earlier.tree, search.stage.root)
        self._ask(unread.seat, unread.node)
        self._woken.append(seat)
        return True

    def _ask(self, seats: Ints, nodes: Ints) -> None:
        self._fetcher.ask(nodes)
        self._awaited = joined(self._awaited, _Awaited(seats, nodes, np.zeros_like(nodes), np.ones_like(nodes)))

    def _absorb(self, come: _Awaited) -> None:
        tree, known = self._tree, self._fetcher.known
        new, _ = parted(come, come.is_new > 0)
        tree.unexplored[new.node] *= 1 + SLACK
        best = known.child_logprob(come.node, come.taken)
        best[tree.depth[come.node] + 1 >= self._fetcher.longest[come.seat]] = -np.inf
        self._table.add(OpenNodes(come.seat, come.node, come.taken, best, np.zeros_like(come.node)))
        self._narrow(come.node, best)

        ends, _ = parted(new, tree.depth[new.node] + 1 >= self._shortest[new.seat])
        masses = np.bincount(ends.seat, tree.ending[ends.node])
        for seat in masses.nonzero()[0].tolist():
            self._searches[seat].sums.mass += float(masses[seat])
        places, token, logprob = known.stops(ends.node)
        if len(real := (logprob > -np.inf).nonzero()[0]):
            outputs, _ = spell(tree, ends.node[places[real]], token[real], logprob[real])
            for seat, ids, value in zip(ends.seat[places[real]].tolist(), outputs, logprob[real].tolist(), strict=True):
                self._searches[seat].sums.add(self._codec.decode(ids).strip(), TextSum(value, value, ids))

    def _narrow(self, nodes: Ints, best: Floats) -> None:
        """What is left of a subtraction is mostly rounding once it is tiny. The next child bounds it on both sides."""
        next_child = np.exp(best)
        self._tree.unexplored[nodes] = np.clip(self._tree.unexplored[nodes], next_child, next_child * MAX_VOCABULARY)

    def _expand(self, counts: Ints, diving: Bools) -> None:
        table, tree = self._table, self._tree
        if not len(places := table.places(counts > 0)):
            return
        seat, depth = table.nodes.seat[places], tree.depth[table.nodes.node[places]]
        bonus = diving[seat] * (depth - depth.max()) * DEPTH_BONUS
        parents, token, logprob, needy = table.choose(places, np.full(len(places), -np.inf), bonus, counts)
        seat, node = table.nodes.seat[parents], table.nodes.node[parents]
        self._states += np.bincount(seat, minlength=len(counts))
        table.take(parents)
        np.subtract.at(tree.unexplored, node, np.exp(logprob))
        self._narrow(node, table.nodes.best[parents])
        self._ask(seat, tree.children(node, token, logprob))
        if len(needy):
            nodes = table.remove(needy)
            self._fetcher.ask_for_more(nodes.node, WIDENING * tree.known[nodes.node])
            self._awaited = joined(self._awaited, _Awaited(*nodes[:3], np.zeros_like(nodes.node)))

    def _drop_unlikeliest(self, seat: int) -> None:
        places = self._table.still_open(seat)
        unexplored = self._tree.unexplored[self._table.nodes.node[places]]
        dropped = unexplored.argsort()[: len(places) // 4]
        self._table.remove(places[dropped])
        self._searches[seat].sums.dropped += math.fsum(unexplored[dropped])

    def _conclude(self, search: _Search, gap: float, *, is_done: bool) -> None:
        """`is_done` means that more states would not help."""
        seat, states = search.stage.seat, self.expanded(search.stage.seat)
        if search.is_piece:
            whole = self.frontier(seat)
            rest = () if is_done else (self._piece(search, whole, np.ones(len(whole.tree.node), bool)),)
            self.ended.append((seat, Cut(replace(whole, tree=OpenTree.empty()) if rest else whole, states, rest)))
        else:
            mass = min(search.sums.mass, 1.0)
            bound = min(mass + gap, 1.0)
            is_proven = bound - mass <= self._tolerance
            outputs = [Output(each.logprob, each.token_ids, each.logprob) for _, each in search.sums.likeliest(TEXTS)]
            result = Result(seat, 1, "proven" if is_proven else "budget", outputs, states, budget=search.budget)
            self.results.append(replace(result, mass=mass, mass_bound=bound))
            if not is_proven and isinstance(search.stage.task, ResumableTask):
                self.ended.append((seat, self.frontier(seat)))
        self.drop(seat)
