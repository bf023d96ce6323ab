"""Exact n-best search (Stahlberg, Kulikov and Kumar 2022), for many prefixes and sentences at a time.

It is exact whatever order it expands prefixes in: a goal is proven only when no unexpanded prefix can beat its γ, and
γ is always the score of n real outputs. The order only decides how many states and slots the proof takes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distsearch.search.arrays import NO_INTS, Bools, Ints, joined, parted, rows_of
from distsearch.search.base import Needs, Result, Stage, Workshop
from distsearch.search.dive import Dives
from distsearch.search.frontier import NO_OPEN_NODES, OpenNodes, choose
from distsearch.search.goals import Pass
from distsearch.search.ledger import Ledger
from distsearch.search.nbest import spell

# Rows that are chosen together cannot profit from each other's rise in γ, so some are wasted. To keep that waste a
# small share, a pass has one row under way for every STATES_PER_ROW states that it has spent.
MIN_WIDTH = 4
STATES_PER_ROW = 12
USUAL_WIDTH = 8
OPEN_NODES_PER_ROW = 64  # beyond this, scanning a frontier costs more than best-first order saves
SPARE_SLOTS_PER_ROW = 8  # in a crowded pool
DEPTH_BONUS = 256.0  # outweighs any usual difference in logprob
WIDENING = 7  # a node that runs out of known children asks for this many times as many


class _Asked(NamedTuple):
    seat: Ints
    node: Ints
    taken: Ints  # 0 for a new state; more for one that needs more children


class ExactSearches:
    """A sentence has one pass at a time, so its seat is the pass's row in all tables."""

    def __init__(self, workshop: Workshop) -> None:
        self.results: list[Result] = []
        self._fetcher, self._seats, self._max_width = workshop.fetcher, workshop.seats, workshop.rows_at_once
        self._tree, self._known = workshop.fetcher.tree, workshop.fetcher.known
        self._max_open = OPEN_NODES_PER_ROW * workshop.rows_at_once
        self._ledger = Ledger(workshop.seats, workshop.codec.max_length)
        self._dives = Dives(self._ledger, workshop.seats, self._max_open)
        self._open = NO_OPEN_NODES
        self._asked = _Asked(NO_INTS, NO_INTS, NO_INTS)

    def needs(self, kind: str, sizes: Sequence[int]) -> Needs:
        # One more than is used: the last child bounds the other children, and the last stop the other stops.
        return Needs(USUAL_WIDTH, self._fetcher.window + 1, 1 + (1 if kind == "length" else max(sizes)))

    def start(self, stages: Sequence[Stage]) -> None:
        passes = [Pass(stage, by_length=stage.kind == "length") for stage in stages]
        self.results += (result for running in passes for result in running.skipped)
        self._start_at_roots([running for running in passes if running.goals])

    def held(self) -> Ints:
        return np.concatenate([self._open.node, self._asked.node])

    def drop(self, seat: int) -> None:
        self.results += self._ledger.passes.pop(seat).take_results(held_back_too=True)
        _, self._open = parted(self._open, self._open.seat == seat)
        _, self._asked = parted(self._asked, self._asked.seat == seat)

    def advance(self) -> bool:
        if not self._ledger.passes:
            return False
        self._asked, come = parted(self._asked, self._fetcher.awaited(self._asked.node))
        if not len(come.node):
            return False
        served = np.zeros(self._seats, bool)
        served[come.seat] = True
        nodes, others = parted(self._open, served[self._open.seat])
        nodes = self._prune(joined(nodes, self._absorb(come)))
        under_way = np.bincount(self._asked.seat, minlength=self._seats)
        nodes = self._conclude(nodes, served & (under_way == 0))
        self._open = joined(others, self._expand(nodes, served & ~self._ledger.out_of_budget()))
        return True

    def _start_at_roots(self, passes: Sequence[Pass]) -> None:
        for running in passes:
            self._ledger.open(running)
            self._dives.reset(running.stage.seat, greedy=any(goal.cutoff == -np.inf for goal in running.leaders))
        seats, roots = np.array([running.stage[:2] for running in passes], np.int64).reshape(-1, 2).T
        self._fetcher.ask(roots)
        self._asked = joined(self._asked, _Asked(seats, roots, np.zeros_like(roots)))

    def _absorb(self, come: _Asked) -> OpenNodes:
        ledger, length = self._ledger, self._tree.depth[come.node] + 1
        cell, best = come.seat * ledger.depths + length, self._known.child_logprob(come.node, come.taken)
        np.maximum.at(ledger.best_seen, cell, best)
        np.maximum.at(self._dives.deepest, come.seat, length)

        places, token, logprob = self._known.stops(come.node)
        score = logprob / length[places] ** ledger.penalty[come.seat[places]] if ledger.penalty.any() else logprob
        chosen = ((score > ledger.score_to_offer[cell[places]]) & (come.taken[places] == 0)).nonzero()[0]
        if len(chosen):
            seats = come.seat[places[chosen]].tolist()
            outputs = spell(self._tree, come.node[places[chosen]], token[chosen], logprob[chosen])
            for seat, output_score, output in zip(seats, score[chosen].tolist(), outputs, strict=True):
                goal = ledger.passes[seat].owner(len(output[0]))
                assert goal
                goal.list.offer(output_score, *output)
            for seat in set(seats):
                ledger.refresh(seat)
                self._dives.refresh(seat)
        return OpenNodes(come.seat, come.node, come.taken, best, cell)

    def _prune(self, nodes: OpenNodes) -> OpenNodes:
        """Drop what matters to no goal. Short of room, also drop what matters to none that leads."""
        ledger = self._ledger
        kept = nodes.best > ledger.keep_cutoff[nodes.cell]
        if (short := self._short_of_room(nodes) & (self._dives.width == 0)).any():
            kept &= ~short[nodes.seat] | (nodes.best > ledger.lead_cutoff[nodes.cell])
        dropped = (~kept).nonzero()[0]
        np.maximum.at(ledger.best_dropped, nodes.cell[dropped], nodes.best[dropped])
        return rows_of(nodes, kept.nonzero()[0])

    def _short_of_room(self, nodes: OpenNodes) -> Bools:
        return (np.bincount(nodes.seat, minlength=self._seats) >= self._max_open) | self._fetcher.pool.crowded

    def _conclude(self, nodes: OpenNodes, at_rest: Bools) -> OpenNodes:
        """End the goals that are proven or out of budget. Only a pass with no row under way knows all that is open."""
        ledger = self._ledger
        has_work = np.zeros(self._seats, bool)
        has_work[nodes.seat[nodes.best > ledger.lead_cutoff[nodes.cell]]] = True
        due = at_rest & (~has_work | ledger.out_of_budget())
        if not due.any():
            return nodes
        theirs = rows_of(nodes, due[nodes.seat].nonzero()[0])
        leaves, again = np.zeros(self._seats, bool), []
        for seat in due.nonzero()[0].tolist():
            running, cells, own = ledger.passes[seat], ledger.cells_of(seat), theirs.seat == seat
            unexpanded = ledger.best_dropped[cells].copy()
            np.maximum.at(unexpanded, theirs.cell[own] - cells.start, theirs.best[own])
            for goal, states in zip(running.goals, ledger.states(seat), strict=True):
                if goal.result is None:
                    running.conclude(goal, states, unexpanded, ledger.best_seen[cells])
            self.results += running.take_results()
            if not running.open_goals:
                leaves[seat] = True
                del ledger.passes[seat]
            elif any(
                ledger.best_dropped[cells][: goal.lengths.longest].max() > goal.cutoff for goal in running.leaders
            ):
                # The new leader needs prefixes that were dropped for room. Those still in the tree cost no row.
                leaves[seat] = True
                again.append(running)
            else:
                ledger.refresh(seat)
        self._start_at_roots(again)
        return rows_of(nodes, (~leaves[nodes.seat]).nonzero()[0])

    def _expand(self, nodes: OpenNodes, seats: Bools) -> OpenNodes:
        """Ask for these seats' next states, and return what stays open."""
        ledger, dives, fetcher = self._ledger, self._dives, self._fetcher
        counts = self._counts(seats)
        cutoff = ledger.lead_cutoff[nodes.cell]
        if (diving := (counts > 0) & (dives.width > 0)).any():
            dives.descend(diving, nodes, cutoff)
            counts = np.where(diving & (dives.width > 0), dives.width, counts)
        cutoff[counts[nodes.seat] == 0] = np.inf
        # Best-first order wastes the fewest states but holds the most nodes. Short of room, go depth first.
        bonus = np.zeros(len(cutoff))
        if (depth_first := self._short_of_room(nodes)).any():
            shallower = nodes.seat * ledger.depths + dives.deepest[nodes.seat] - nodes.cell
            bonus = shallower * depth_first[nodes.seat] * -DEPTH_BONUS

        parents, token, logprob, needy = choose(fetcher, nodes, cutoff, bonus, counts)
        allowed = ledger.spend(nodes.seat[parents], self._tree.depth[nodes.node[parents]] + 1, logprob)
        parents = parents[allowed]
        children = self._tree.children(nodes.node[parents], token[allowed], logprob[allowed])
        np.add.at(nodes.taken, parents, 1)
        nodes.best[parents] = self._known.child_logprob(nodes.node[parents], nodes.taken[parents])
        fetcher.ask(children)
        self._asked = joined(self._asked, _Asked(nodes.seat[parents], children, np.zeros_like(children)))
        if not len(needy):
            return nodes
        fetcher.ask_for_more(nodes.node[needy], WIDENING * self._tree.known[nodes.node[needy]])
        self._asked = joined(self._asked, _Asked(nodes.seat[needy], nodes.node[needy], nodes.taken[needy]))
        return rows_of(nodes, np.delete(np.arange(len(nodes.node)), needy))

    def _counts(self, seats: Bools) -> Ints:
        """How many states each seat may ask for, unless it dives. Begins the dives that are due."""
        pool, dives = self._fetcher.pool, self._dives
        width = np.minimum(np.maximum(self._ledger.expanded // STATES_PER_ROW, MIN_WIDTH), self._max_width)
        under_way = np.bincount(self._asked.seat, minlength=self._seats)
        if pool.crowded:
            width = np.minimum(width, max(1, pool.spare // SPARE_SLOTS_PER_ROW))
            dives.end(seats & (dives.width > 1))
        elif (due := seats & dives.due()).any():
            dives.begin(np.array([seat for seat in due.nonzero()[0].tolist() if seat in self._ledger.passes], np.int64))
        # A dive needs the whole of one depth before the next. Otherwise go on once half of the rows have come.
        ready = np.where(dives.width > 0, under_way == 0, 2 * under_way <= width)
        counts: Ints = np.where(seats & ready, width - under_way, 0)
        return counts
