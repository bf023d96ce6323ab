"""The walks of all sentences, advanced together. Their order only decides how many states and slots a proof takes."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from distsearch.records.kinds import search_kind
from distsearch.records.results import ANSWERED
from distsearch.records.saved_walk import Output, ResumableTask, SavedWalk
from distsearch.search.arrays import Bools, Floats, Ints
from distsearch.search.decoders.forced import Forced
from distsearch.search.method import EngineParts, Needs
from distsearch.search.objectives import OBJECTIVES
from distsearch.search.objectives.base import EstimateFloor, SendPaths, Standing
from distsearch.search.stage import Result, Stage
from distsearch.search.walk.dive import Dives
from distsearch.search.walk.estimates import Estimates
from distsearch.search.walk.ledger import Ledger, Walk, lacking
from distsearch.search.walk.open_nodes import Entries, OpenNodes
from distsearch.search.walk.paths import Paths
from distsearch.search.walk.saving import Saving

MIN_WIDTH, USUAL_WIDTH = 4, 8  # rows under way
LONE_STATES_PER_ROW = (
    4  # a walk with the batch to itself widens sooner, as a narrow step costs nearly a wide one's time
)
OPEN_NODES_PER_ROW = 64  # beyond this, scanning the open nodes costs more than best-first order saves
MAX_OPEN = 200_000  # of a walk that adds up, and so cannot go depth first to save room
SPARE_SLOTS_PER_ROW = 8  # in a crowded pool
DEPTH_BONUS = 256.0  # outweighs any usual difference in logprob
SLACK = 1 + 1e-5  # covers the rounding of a sum over the vocabulary, from which tokens are then subtracted
AT_THE_ROOT = SavedWalk("", {}, expanded=1)


class Walks:
    def __init__(self, parts: EngineParts) -> None:
        self.results: list[Result] = []
        self._fetcher, self._seats, self._max_width = parts.fetcher, parts.seats, parts.rows_at_once
        self._tree, self._continuations = parts.fetcher.tree, parts.fetcher.continuations
        self._max_open = OPEN_NODES_PER_ROW * parts.rows_at_once
        self._ledger = Ledger(parts.seats, parts.codec.max_length)
        self._open = OpenNodes(parts.fetcher, self._ledger)
        self._dives = Dives(self._ledger, parts.seats, self._max_open)
        self._estimates = Estimates(self._ledger, parts.fetcher)
        self._forced = Forced[int](parts.fetcher)  # by seat
        self._paths = Paths(parts.fetcher, self._open)
        self._woken: set[int] = set()  # seats that have something to do, though no row has come for them
        self.saving = Saving(parts, self._ledger, self._open, self._dives, self._estimates)

    def needs(self, kind: str, sizes: Sequence[int]) -> Needs:
        """One more child than is used, to bound the others."""
        objective = OBJECTIVES[kind]
        sums = objective.adds_up and not objective.is_judged  # an event's rows bring their own
        return Needs(USUAL_WIDTH, self._fetcher.window + 1, objective.stops(kind, sizes), sums)

    def start(self, stages: Sequence[Stage]) -> None:
        beginning = []
        for stage in stages:
            sizes, shortest, longest = list(stage.sizes), stage.lengths.shortest, stage.lengths.longest
            if search_kind(stage.kind).size_is_length:
                sizes = [size for size in sizes if shortest <= size <= longest]
                reason = f"this line's outputs have {shortest} to {longest} tokens"
                self.results += (Result(stage.seat, n, "skipped", reason=reason) for n in stage.sizes if n not in sizes)
            if stage.judge and OBJECTIVES[stage.kind].is_judged:
                stage = stage._replace(root=self._fetcher.judging.root_like(stage.root, stage.judge))
            saved = stage.task.saved if isinstance(stage.task, ResumableTask) else ()
            beginning += [(stage, sizes, [each for each in saved if each.search == stage.kind])] * bool(sizes)
        self._begin(beginning)

    def held(self) -> Ints:
        others = self._forced.held(), self._estimates.probes.held(), *self._paths.held()
        return np.concatenate([self._open.held(), *others])

    def drop(self, seat: int) -> None:
        self._end(np.arange(self._seats) == seat)
        self._forced.drop(seat)
        self._paths.drop(seat)

    def advance(self) -> bool:
        ledger = self._ledger
        if not ledger.walks:
            return False
        probed, scored = self._estimates.advance(self._woken), self._forced.advance()
        for seat, token_ids, logprob in scored or ():
            ledger.walks[seat].objective.offer([Output(logprob, token_ids, logprob)] * (logprob > -np.inf))
            ledger.waits[seat] -= 1
            self._woken.add(seat)
        for seat, taken in (stepped := self._paths.advance()) or ():
            ledger.walks[seat].objective.add_paths(taken)
            ledger.spend_on_paths(seat, taken.states)
            ledger.waits[seat] -= 1
            self._woken.add(seat)
        come = self._open.take_come()
        if not len(come.node) and not self._woken:
            return probed or scored is not None or stepped is not None
        served = np.zeros(self._seats, bool)
        served[come.seat] = served[list(self._woken)] = True
        self._woken.clear()
        self._absorb(come)
        served &= ledger.waits == 0
        while served.any():
            gaps = self._open.gaps(served & ledger.adds_up)
            self._expand(served & ~ledger.at_limit() & ~(ledger.adds_up & (gaps <= ledger.allowed_gap)))
            served = self._review(served & (np.bincount(self._open.asked.seat, minlength=self._seats) == 0), gaps)
        return True

    def _begin(self, beginning: Sequence[tuple[Stage, list[int], list[SavedWalk]]]) -> None:
        """Start a walk for each stage's sizes: from the furthest saved walk that is of use, or from the root."""
        roots = []
        for stage, sizes, saved in beginning:
            task = stage.task if isinstance(stage.task, ResumableTask) else None
            allowance, elsewhere = (task.allowance, task.spent_elsewhere) if task else (None, 0)
            for earlier in [*sorted(saved, key=lambda each: -each.expanded), AT_THE_ROOT]:
                objective = OBJECTIVES[stage.kind](stage, sizes, earlier)
                unused = [each for each in saved if each is not earlier]
                objective.offer(chain.from_iterable(each.outputs for each in unused))
                # A size that it cannot serve needs a walk from the root, which serves the others on the way.
                serves_all = len(objective.open_goals) == len(sizes)
                can_go_on = serves_all and not lacking(objective.leaders, earlier.best_dropped)
                has_a_result = any(goal.earlier_states >= goal.limit for goal in objective.open_goals)
                if can_go_on or has_a_result or allowance is not None:
                    break
            self._ledger.open(Walk(objective, sizes, unused, elsewhere=elsewhere), earlier, allowance)
            if earlier is AT_THE_ROOT:
                greedy = objective.dives and any(goal.cutoff == -np.inf for goal in objective.leaders)
                self._dives.reset(stage.seat, greedy=greedy)
                roots.append((stage.seat, stage.root))
            else:
                self.saving.plant(stage, earlier)
                self._woken.add(stage.seat)
            if allowance is None and (to_score := list(objective.outputs_to_score())):
                self._ledger.waits[stage.seat] = len(to_score)
                self._forced.start([(stage.seat, stage.root, token_ids) for token_ids in to_score])
        self._open.ask(*np.array(roots, np.int64).reshape(-1, 2).T)

    def _end(self, seats: Bools) -> None:
        self._open.clear(seats)
        for seat in seats.nonzero()[0].tolist():
            del self._ledger.walks[seat]
            self._estimates.probes.drop(seat)
            self._woken.discard(seat)

    def _absorb(self, come: Entries) -> None:
        ledger, tree, length, cell = self._ledger, self._tree, self._tree.depth[come.node] + 1, come.cell
        np.maximum.at(ledger.best_seen, cell, come.best)
        if self._fetcher.is_guided.any():
            at_limit = come.seat * ledger.depths + self._fetcher.longest[come.seat]
            np.maximum.at(ledger.best_seen, at_limit, tree.cut_off[come.node])
        np.maximum.at(self._dives.deepest, come.seat, length)

        rows, token, logprob = self._continuations.stops(come.node)
        if (summed := ledger.adds_up[come.seat] & (come.taken == 0)).any():
            tree.unexplored[come.node[summed]] *= SLACK
            self._add_masses(come, summed & (ledger.score_to_add[cell] < np.inf), rows, logprob)
        score = logprob / length[rows] ** ledger.penalty[come.seat[rows]] if ledger.penalty.any() else logprob
        chosen = ((score > ledger.score_to_add[cell[rows]]) & (come.taken[rows] == 0)).nonzero()[0]
        if len(chosen):
            seats = come.seat[rows[chosen]]
            outputs, paths = tree.spell(come.node[rows[chosen]], token[chosen], logprob[chosen])
            found = zip(score[chosen].tolist(), outputs, logprob[chosen].tolist(), paths, strict=True)
            for seat, output in zip(seats.tolist(), found, strict=True):
                ledger.walks[seat].objective.add_output(*output)
            for seat in set(seats[~ledger.adds_up[seats]].tolist()):  # a sum's cutoffs change only in a review
                ledger.refresh(seat)
                self._dives.refresh(seat)
        self._open.add(come)
        if (is_new := summed & self._fetcher.judging.is_judged(come.node)).any():  # these are no states
            parents, children = self._fetcher.judging.usual_children(come.node[is_new])
            self._open.ask(come.seat[is_new][parents], children)

    def _add_masses(self, come: Entries, may_end: Bools, rows: Ints, logprobs: Floats) -> None:
        """`rows` and `logprobs` are of the stored stops. Where none of those is impossible, there may be more."""
        ending, count = self._tree.ending[come.node] * may_end, len(come.node)
        has_more = np.bincount(rows, logprobs > -np.inf, count) >= self._fetcher.usual_stops[come.seat]
        unlisted = np.maximum(ending * SLACK - np.bincount(rows, np.exp(logprobs), count), 0) * has_more
        masses, unlisted = np.bincount(come.seat, ending), np.bincount(come.seat, unlisted)
        for seat in masses.nonzero()[0].tolist():
            self._ledger.walks[seat].objective.add_mass(float(masses[seat]), float(unlisted[seat]))

    def _review(self, seats: Bools, gaps: Floats) -> Bools:
        """Have the objectives of walks that have stopped say what follows. Returns the seats that go on."""
        if not seats.any():
            return seats
        ledger, over, again = self._ledger, np.zeros_like(seats), []
        for seat, unexpanded in zip(seats.nonzero()[0].tolist(), self._open.best_unexpanded(seats), strict=True):
            walk, objective = ledger.walks[seat], ledger.walks[seat].objective
            if walk.is_piece:
                self.saving.end_piece(seat, is_close=objective.adds_up and gaps[seat] <= objective.allowed_gap)
                seats[seat] = False
                continue
            self._review_goals(walk, unexpanded, float(gaps[seat]))
            is_stuck = lacking(objective.leaders, ledger.best_dropped[ledger.cells_of(seat)])
            if objective.open_goals and (ledger.waits[seat] or not is_stuck):
                ledger.refresh(seat)
                continue
            over[seat] = True
            self.saving.end_walk(seat)
            if walk.owed:
                stage = objective.stage._replace(seeds=[*objective.stage.seeds, *objective.outputs()])
                again.append((stage, walk.owed, walk.unused))
        self._end(over)
        goes_on: Bools = seats & ~over & (ledger.waits == 0)
        self._begin(again)
        return goes_on

    def _review_goals(self, walk: Walk, unexpanded: Floats, gap: float) -> None:
        ledger, stage = self._ledger, walk.objective.stage
        best_seen = ledger.best_seen[ledger.cells_of(stage.seat)]
        for goal, states in (pair for pair in ledger.states(stage.seat) if pair[0].is_open):
            bests = float(unexpanded[: goal.longest].max()), float(best_seen[goal.longest])
            standing = Standing(states, *bests, gap, float(ledger.dropped_mass[stage.seat]))
            if isinstance(verdict := walk.objective.review(goal, standing), EstimateFloor):
                self._estimates.ask(stage.seat, goal, verdict.cutoff)
            elif isinstance(verdict, SendPaths):
                ledger.waits[stage.seat] += 1
                self._paths.start(stage.seat, verdict)
            elif verdict:
                # A saved walk may have had a larger budget than today's.
                verdict.states, verdict.budget = states, max(states, stage.task.searches.budget)
                goal.is_open, goal.is_proven = False, verdict.status in ANSWERED
                walk.owed.remove(goal.size)
                self.results.append(verdict)

    def _expand(self, seats: Bools) -> None:
        """Ask for these seats' next states."""
        ledger, dives, nodes = self._ledger, self._dives, self._open
        counts = self._counts(seats)
        diving, dive_cutoff = dives.descend((counts > 0) & (dives.width > 0), nodes)
        others = (counts > 0) & (dives.width == 0)
        # Best-first order wastes the fewest states but holds the most nodes. Short of room, drop what only later goals
        # need, and if that is not enough, go depth first.
        indices = nodes.indices(others)
        if (short := self._short_of_room(others, indices)).any():
            indices = nodes.prune(indices, short)
            short = self._short_of_room(others, indices)
        if len(indices) > MAX_OPEN:
            too_many = np.bincount(nodes.entries.seat[indices], minlength=self._seats) > MAX_OPEN
            for seat in (too_many & ledger.adds_up).nonzero()[0].tolist():
                nodes.drop_unlikeliest(seat)
        cutoff = np.concatenate([dive_cutoff, ledger.lead_cutoff[nodes.entries.cell[indices]]])
        indices = np.concatenate([diving, indices])
        bonus = np.zeros(len(indices))
        if short.any():
            owner, cell = nodes.entries.seat[indices], nodes.entries.cell[indices]
            bonus = (owner * ledger.depths + dives.deepest[owner] - cell) * short[owner] * -DEPTH_BONUS
        nodes.expand(indices, cutoff, bonus, np.where(others, counts, dives.width))

    def _short_of_room(self, seats: Bools, indices: Ints) -> Bools:
        if not self._fetcher.pool.crowded:
            seats = np.bincount(self._open.entries.seat[indices], minlength=self._seats) >= self._max_open
        return seats & ~self._ledger.adds_up

    def _counts(self, seats: Bools) -> Ints:
        """How many states each seat may ask for, unless it dives. Begins the dives that are due."""
        pool, ledger, dives = self._fetcher.pool, self._ledger, self._dives
        per_row = ledger.states_per_row if len(ledger.walks) > 1 else LONE_STATES_PER_ROW
        width = np.minimum(np.maximum(ledger.expanded // per_row, MIN_WIDTH), self._max_width)
        under_way, roomy = np.bincount(self._open.asked.seat, minlength=self._seats), seats
        if pool.crowded:
            # What many workers have left open may be far larger than the pool. Its nodes take slots in turn.
            spare = pool.spare if pool.spare > -pool.capacity // 8 else pool.capacity // 8
            roomy = seats & ledger.adds_up
            width = np.where(roomy, width, np.minimum(width, max(1, spare // SPARE_SLOTS_PER_ROW)))
            dives.end(seats & ~roomy & (dives.width > 1))
        dives.begin_if_due(roomy)
        # A dive needs the whole of one depth before the next. Otherwise go on once half of the rows have come.
        ready = np.where(dives.width > 0, under_way == 0, 2 * under_way <= width)
        counts: Ints = np.where(seats & ready, width - under_way, 0)
        return counts
