"""Exact n-best search (Stahlberg, Kulikov and Kumar 2022), for many prefixes and sentences at a time.

It is exact whatever order it expands prefixes in: a goal is proven only when no unexpanded prefix can beat its γ, and
γ is always the score of n real outputs. The order only decides how many states and slots the proof takes.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from distsearch.records.frontier import Cut, Frontier, Outlook, Output, ResumableTask
from distsearch.records.kinds import LENGTH
from distsearch.search.arrays import Bools, Ints, joined, parted
from distsearch.search.base import EngineParts, Needs, Result, Stage
from distsearch.search.dive import Dives
from distsearch.search.estimates import Estimates
from distsearch.search.frontier import FrontierTable
from distsearch.search.goals import Pass
from distsearch.search.ledger import Ledger
from distsearch.search.nbest import spell
from distsearch.search.open_nodes import WIDENING, OpenNodes
from distsearch.search.transfers import NONE_ASKED, Asked, Transfers

# Rows that are chosen together cannot profit from each other's rise in γ, so some are wasted. To keep that waste a
# small share, a pass has one row under way for every STATES_PER_ROW states that it has spent.
MIN_WIDTH = 4
STATES_PER_ROW = 12
USUAL_WIDTH = 8
OPEN_NODES_PER_ROW = 64  # beyond this, scanning a frontier costs more than best-first order saves
SPARE_SLOTS_PER_ROW = 8  # in a crowded pool
DEPTH_BONUS = 256.0  # outweighs any usual difference in logprob


class ExactSearches:
    """A sentence has one pass at a time, so its seat is the pass's row in all tables."""

    def __init__(self, parts: EngineParts) -> None:
        self.results: list[Result] = []
        self.ended: list[tuple[int, Frontier | Cut]] = []  # by seat; the engine takes these too
        self._fetcher, self._seats, self._max_width = parts.fetcher, parts.seats, parts.rows_at_once
        self._tree, self._known = parts.fetcher.tree, parts.fetcher.known
        self._constrained = parts.decoding.constrained
        self._max_open = OPEN_NODES_PER_ROW * parts.rows_at_once
        self._ledger = Ledger(parts.seats, parts.codec.max_length)
        self.passes = self._ledger.passes
        self._dives = Dives(self._ledger, parts.seats, self._max_open)
        self._frontier = FrontierTable(parts.fetcher, self._ledger)
        self._transfers = Transfers(parts.fetcher, self._ledger, self._frontier, self._dives)
        self._estimates = Estimates(self._ledger, parts.fetcher)
        self._woken: list[int] = []  # seats that have something to do, though no row has come for them
        self._asked = NONE_ASKED

    def needs(self, kind: str, sizes: Sequence[int]) -> Needs:
        # One more than is used: the last child bounds the other children, and the last stop the other stops.
        return Needs(USUAL_WIDTH, self._fetcher.window + 1, 1 + (1 if kind == LENGTH else max(sizes)))

    def start(self, stages: Sequence[Stage]) -> None:
        passes = [Pass(stage, by_length=stage.kind == LENGTH) for stage in stages]
        self.results += (result for running in passes for result in running.skipped)
        self._start_at_roots([running for running in passes if running.open_goals and not self._resume(running)])

    def held(self) -> Ints:
        return np.concatenate([self._frontier.held(), self._asked.node, *self._estimates.held()])

    def drop(self, seat: int) -> None:
        self._end(seat)
        self._frontier.clear(np.arange(self._seats) == seat)
        _, self._asked = parted(self._asked, self._asked.seat == seat)

    def advance(self) -> bool:
        if not self.passes:
            return False
        probed = self._estimates.advance(self._woken)
        self._asked, come = parted(self._asked, self._fetcher.awaited(self._asked.node))
        if not len(come.node) and not self._woken:
            return probed
        served = np.zeros(self._seats, bool)
        served[come.seat] = served[self._woken] = True
        self._woken = []
        self._frontier.add(self._absorb(come))
        while served.any():
            self._expand(served & ~self._ledger.out_of_budget())
            # A pass with no row under way and none to ask for has proven its leaders, or has spent a budget.
            served = self._conclude(served & (np.bincount(self._asked.seat, minlength=self._seats) == 0))
        return True

    def runs(self, seat: int) -> bool:
        return seat in self.passes

    def expanded(self, seat: int) -> int:
        return len(self.passes[seat].state_logprobs)

    def outputs(self, seat: int) -> Sequence[Output]:
        return self.passes[seat].outputs()

    def frontier(self, seat: int) -> Frontier:
        return self._transfers.frontier(seat, self._asked)

    def cut(self, seat: int, pieces: int) -> Cut | None:
        return self._transfers.cut(seat, pieces, self._asked)

    def offer(self, seat: int, outputs: Iterable[Output]) -> None:
        self.passes[seat].offer(outputs)
        self._ledger.refresh(seat)
        self._dives.refresh(seat)

    def outlooks(self) -> dict[int, Outlook]:
        return self._estimates.outlooks()

    def _resume(self, running: Pass) -> bool:
        if (asked := self._transfers.resume(running)) is not None:
            self._asked = joined(self._asked, asked)
            self._woken.append(running.stage.seat)
        return asked is not None

    def _end(self, seat: int) -> None:
        del self.passes[seat]
        self._estimates.drop(seat)
        self._woken = [other for other in self._woken if other != seat]

    def _start_at_roots(self, passes: Sequence[Pass]) -> None:
        for running in passes:
            self._ledger.open(running)
            self._dives.reset(running.stage.seat, greedy=any(goal.cutoff == -np.inf for goal in running.leaders))
        seats, roots = np.array([running.stage[:2] for running in passes], np.int64).reshape(-1, 2).T
        self._fetcher.ask(roots)
        self._asked = joined(self._asked, Asked(seats, roots, np.zeros_like(roots)))

    def _absorb(self, come: Asked) -> OpenNodes:
        ledger, length = self._ledger, self._tree.depth[come.node] + 1
        cell, best = come.seat * ledger.depths + length, self._known.child_logprob(come.node, come.taken)
        np.maximum.at(ledger.best_seen, cell, best)
        if self._constrained:
            at_limit = come.seat * ledger.depths + self._fetcher.longest[come.seat]
            np.maximum.at(ledger.best_seen, at_limit, self._tree.cut_off[come.node])
        np.maximum.at(self._dives.deepest, come.seat, length)

        places, token, logprob = self._known.stops(come.node)
        score = logprob / length[places] ** ledger.penalty[come.seat[places]] if ledger.penalty.any() else logprob
        chosen = ((score > ledger.score_to_offer[cell[places]]) & (come.taken[places] == 0)).nonzero()[0]
        if len(chosen):
            seats = come.seat[places[chosen]].tolist()
            outputs, paths = spell(self._tree, come.node[places[chosen]], token[chosen], logprob[chosen])
            offers = zip(score[chosen].tolist(), outputs, logprob[chosen].tolist(), paths, strict=True)
            for seat, offer in zip(seats, offers, strict=True):
                goal = ledger.passes[seat].owner(len(offer[1]))
                assert goal
                goal.list.offer(*offer)
            for seat in set(seats):
                ledger.refresh(seat)
                self._dives.refresh(seat)
        return OpenNodes(come.seat, come.node, come.taken, best, cell)

    def _conclude(self, seats: Bools) -> Bools:
        """End the goals that are proven or out of budget. Returns the seats that go on, for their other goals."""
        if not seats.any():
            return seats
        ledger, over, goes_on, again = self._ledger, seats.copy(), np.zeros_like(seats), []
        for seat, unexpanded in zip(seats.nonzero()[0].tolist(), self._frontier.best_unexpanded(seats), strict=True):
            running = ledger.passes[seat]
            if running.is_piece:
                self.ended.append((seat, self._transfers.last_cut(seat)))
                self._end(seat)
                continue
            if not self._estimates.ready(seat):
                over[seat] = False
                continue
            for goal, states in zip(running.goals, ledger.states(seat), strict=True):
                if goal.result is None:
                    running.conclude(goal, states, unexpanded, ledger.best_seen[ledger.cells_of(seat)])
            self.results += running.take_results()
            if not running.open_goals:
                if isinstance(running.stage.task, ResumableTask) and running.leaves_work(unexpanded):
                    self.ended.append((seat, self.frontier(seat)))
                self._end(seat)
            elif ledger.has_dropped_work(seat):
                again.append(running)
            else:
                ledger.refresh(seat)
                goes_on[seat] = True
        self._frontier.clear(over & ~goes_on)
        self._start_at_roots(again)
        return goes_on

    def _expand(self, seats: Bools) -> None:
        """Ask for these seats' next states."""
        ledger, dives, frontier, fetcher = self._ledger, self._dives, self._frontier, self._fetcher
        counts = self._counts(seats)
        diving, dive_cutoff = dives.descend((counts > 0) & (dives.width > 0), frontier)
        others = (counts > 0) & (dives.width == 0)
        # Best-first order wastes the fewest states but holds the most nodes. Short of room, drop what only later goals
        # need, and if that is not enough, go depth first.
        places = frontier.places(others)
        if (short := self._short_of_room(others, places)).any():
            places = frontier.prune(places, short)
            short = self._short_of_room(others, places)
        cutoff = np.concatenate([dive_cutoff, ledger.lead_cutoff[frontier.nodes.cell[places]]])
        places = np.concatenate([diving, places])
        bonus = np.zeros(len(places))
        if short.any():
            seat, cell = frontier.nodes.seat[places], frontier.nodes.cell[places]
            bonus = (seat * ledger.depths + dives.deepest[seat] - cell) * short[seat] * -DEPTH_BONUS

        counts = np.where(others, counts, dives.width)
        parents, token, logprob, needy = frontier.choose(places, cutoff, bonus, counts)
        seat, node = frontier.nodes.seat[parents], frontier.nodes.node[parents]
        allowed = ledger.spend(seat, self._tree.depth[node] + 1, logprob)
        children = self._tree.children(node[allowed], token[allowed], logprob[allowed])
        frontier.take(parents[allowed])
        fetcher.ask(children)
        self._asked = joined(self._asked, Asked(seat[allowed], children, np.zeros_like(children)))
        if len(needy):
            nodes = frontier.remove(needy)
            fetcher.ask_for_more(nodes.node, WIDENING * self._tree.known[nodes.node])
            self._asked = joined(self._asked, Asked(nodes.seat, nodes.node, nodes.taken))

    def _short_of_room(self, seats: Bools, places: Ints) -> Bools:
        if self._fetcher.pool.crowded:
            return seats
        return np.bincount(self._frontier.nodes.seat[places], minlength=self._seats) >= self._max_open

    def _counts(self, seats: Bools) -> Ints:
        """How many states each seat may ask for, unless it dives. Begins the dives that are due."""
        pool, dives = self._fetcher.pool, self._dives
        width = np.minimum(np.maximum(self._ledger.expanded // STATES_PER_ROW, MIN_WIDTH), self._max_width)
        under_way = np.bincount(self._asked.seat, minlength=self._seats)
        if pool.crowded:
            # A frontier that many workers have left may be far larger than the pool. Its nodes take slots in turn.
            spare = pool.spare if pool.spare > -pool.capacity // 8 else pool.capacity // 8
            width = np.minimum(width, max(1, spare // SPARE_SLOTS_PER_ROW))
            dives.end(seats & (dives.width > 1))
        elif (due := seats & dives.due()).any():
            dives.begin(due.nonzero()[0])
        # A dive needs the whole of one depth before the next. Otherwise go on once half of the rows have come.
        ready = np.where(dives.width > 0, under_way == 0, 2 * under_way <= width)
        counts: Ints = np.where(seats & ready, width - under_way, 0)
        return counts
