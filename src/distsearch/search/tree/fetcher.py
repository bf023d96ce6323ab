"""Searches ask for prefixes, and the fetcher puts them through the decoder a batch at a time."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from distsearch.records import Decoding
from distsearch.records.errors import ConstraintFailure
from distsearch.search.arrays import NO_FLOATS, NO_INTS, Bools, Floats, Ints, joined, parted
from distsearch.search.device.logits import Answers, Download, LogitReader, Questions, TopTokens
from distsearch.search.device.masks import Masks, MaskTable, RowRule
from distsearch.search.device.sampler import ANY_TOKEN, NO_STOP, ONLY_STOP, DrawQuestions, RaceQuestions
from distsearch.search.protocol import Model
from distsearch.search.tree.continuations import Continuations
from distsearch.search.tree.judging import Judging, PathsAt
from distsearch.search.tree.nodes import NO_NODE, Tree
from distsearch.search.tree.pool import SlotBudget

IDLE, QUEUED, UNDER_WAY = range(3)
NOT_FINITE = "the model's scores are not finite; if the dtype is float16, use bfloat16 or float32"
NARROW = 8  # sentences that want no more rows than this go first: they have many steps ahead, and each costs little


class DrawRequests(NamedTuple):
    """Draws that want their next token."""

    node: Ints
    number: Ints
    allowed: Ints  # this and the key are as in `DrawQuestions`
    key: Ints


class Drawn(NamedTuple):
    node: Ints
    number: Ints
    token: Ints
    logprob: Floats  # of the prefix with that token; -inf if no token was allowed


class Race(NamedTuple):
    """A row's first tokens, as `Sampler.race` gives them."""

    allowed: float
    token: np.ndarray
    numbers: np.ndarray


NO_REQUESTS = DrawRequests(NO_INTS, NO_INTS, NO_INTS, NO_INTS)
NONE_DRAWN = Drawn(NO_INTS, NO_INTS, NO_INTS, NO_FLOATS)


class _Batch(NamedTuple):
    nodes: Ints
    asked: Bools  # the other rows only give an ancestor its slot back
    questions: Questions
    download: Download
    draws: DrawRequests
    failures: dict[int, str]  # by seat
    promises: list[float]  # of the events' rows


class Fetcher:
    """Holds what all kinds of search share: the tree, what is known of its nodes, and the queue for the decoder."""

    def __init__(
        self, model: Model, decoding: Decoding, slots: int, seats: int, window: int, held: Callable[[], Ints]
    ) -> None:
        self.tree = Tree()
        self.continuations = Continuations(self.tree)
        self.judging = Judging(self.tree, self.continuations, seats)
        self.pool = SlotBudget(model, self.tree, slots, seats)
        self.window = window
        # By seat, what a row brings unless more is asked. It suits all of a sentence's searches, which may share it.
        self.usual_children = np.ones(seats, np.int64)
        self.usual_stops = np.ones(seats, np.int64)
        self.wants_sums = np.zeros(seats, bool)
        self.shortest, self.longest = np.ones((2, seats), np.int64)  # in tokens, of an output
        self.guides = np.full(seats, None)
        self.is_guided = np.zeros(seats, bool)
        self.queue = NO_INTS
        self.under_way: deque[_Batch] = deque()
        self.drawn = NONE_DRAWN
        self._to_draw = NO_REQUESTS  # their nodes are in the queue
        self.races: dict[int, Race] = {}  # by node; the asker takes them from here
        self._to_race: dict[int, tuple[int, int]] = {}  # by node: its key, and how many tokens it wants
        self._model = model
        self._reader = LogitReader(model.codec, decoding)
        self._mask_table = MaskTable(model.device)
        self._open_ended = decoding.open_ended
        self._held = held

    def ask(self, nodes: Ints, children: Ints | None = None) -> None:
        """Have those computed that never were. If a row is needed anyway, it brings at least `children`."""
        if children is not None:
            np.maximum.at(self.tree.wanted, nodes, children)
        self.judging.settle(nodes)
        self._enqueue(nodes[self.tree.stored_children[nodes] == 0])

    def ask_for_more(self, nodes: Ints, children: Ints) -> None:
        """Compute these again, since too few of their children are known."""
        np.maximum.at(self.tree.wanted, nodes, children)
        self._enqueue(nodes)

    def ask_for_tokens(self, nodes: Ints, tokens: Ints) -> None:
        """For nodes that are not awaited. One row brings all the tokens that are asked of it."""
        for node, token in zip(nodes.tolist(), tokens.tolist(), strict=True):
            self.tree.picked[node] = (self.tree.picked[node] or {}) | {token: np.nan}
        self._enqueue(nodes)

    def ask_for_draws(self, requests: DrawRequests) -> None:
        """For nodes that are not awaited. A draw needs all of a row's logits, so even a known node is computed."""
        self._to_draw = joined(self._to_draw, requests)
        self._enqueue(requests.node)

    def ask_for_races(self, wanted: dict[int, tuple[int, int]]) -> None:
        """As for draws. Each node comes with its key, and the number of tokens that it wants."""
        self._to_race |= wanted
        self._enqueue(np.fromiter(wanted, np.int64, len(wanted)))

    def ask_for_paths(self, wanted: dict[int, PathsAt]) -> None:
        """As for draws."""
        self.judging.wanted |= wanted
        self._enqueue(np.fromiter(wanted, np.int64, len(wanted)))

    def length_rules(self, nodes: Ints) -> Ints:
        """Which tokens the sampler may give after each."""
        seats, length = self.tree.seat[nodes], self.tree.depth[nodes] + 1
        allowed = np.where(length < self.shortest[seats], NO_STOP, ANY_TOKEN)
        return allowed if self._open_ended else np.where(length == self.longest[seats], ONLY_STOP, allowed)

    def take_drawn(self) -> Drawn:
        drawn, self.drawn = self.drawn, NONE_DRAWN
        return drawn

    def awaited(self, nodes: Ints) -> Bools:
        awaited: Bools = self.tree.state[nodes] != IDLE
        return awaited

    def cancel(self, seat: int) -> None:
        tree = self.tree
        tree.state[tree.seat == seat] = IDLE
        self.queue = self.queue[tree.seat[self.queue] != seat]
        _, self._to_draw = parted(self._to_draw, tree.seat[self._to_draw.node] == seat)
        _, self.drawn = parted(self.drawn, tree.seat[self.drawn.node] == seat)
        self.judging.cancel(seat)
        for table in (self.races, self._to_race):
            for node in [node for node in table if tree.seat[node] == seat]:
                del table[node]
        for batch in self.under_way:
            batch.asked[tree.seat[batch.nodes] == seat] = False
            batch.failures.pop(seat, None)

    def sweep(self, needed: int = 0, pinned: Ints = NO_INTS) -> None:
        held = np.concatenate([self._held(), self.queue, *(batch.nodes for batch in self.under_way)])
        self.pool.sweep(held, needed, pinned)

    def forget_slots(self) -> None:
        """After the model has lost what it held. Nodes get slots again as they are needed, so no search goes back."""
        self.queue = np.concatenate([*(batch.nodes[batch.asked] for batch in self.under_way), self.queue])
        self.tree.state[self.queue] = QUEUED
        for batch in self.under_way:
            again, _ = parted(batch.draws, np.isin(batch.draws.node, batch.nodes[batch.asked]))
            self._to_draw = joined(self._to_draw, again)
        self.under_way.clear()
        self.pool.forget()

    def launch(self, batch_size: int) -> int:
        """Start a batch, and return its number of rows."""
        if not len(self.queue):
            return 0
        if self.pool.sweep_is_due:
            self.sweep()
        tree, asked = self.tree, self._next_in_line(batch_size)
        nodes = self._computable(asked)
        if np.count_nonzero(tree.slot[nodes] == 0) > self.pool.free:
            nodes = self._make_room(asked)
        self.pool.give_slots(nodes[tree.slot[nodes] == 0])
        columns = (
            tree.seat[nodes],
            tree.slot[nodes],
            tree.slot[tree.parent[nodes]],
            tree.token[nodes],
            tree.depth[nodes],
        )
        logits = self._model.step(torch.from_numpy(np.stack(columns)))
        is_asked = tree.state[nodes] == QUEUED
        questions, draws, later_draws = self._questions(nodes, is_asked), NO_REQUESTS, self._to_draw
        failures: dict[int, str] = {}
        if self.is_guided[tree.seat[nodes]].any():
            questions = questions._replace(masks=self._masks(nodes, logits.shape[1], failures))
        promises: list[float] = []
        if len(judged := (self.judging.is_judged(nodes) & is_asked).nonzero()[0]):
            rules = self.length_rules(nodes[judged])
            events, promises = self.judging.questions(nodes, judged, rules, logits.shape[1], failures)
            questions = questions._replace(events=events, last_rows=np.setdiff1d(questions.last_rows, judged))
        if self._to_race and (racing := [row for row, node in enumerate(nodes.tolist()) if node in self._to_race]):
            keys, counts = zip(*map(self._to_race.__getitem__, nodes[racing].tolist()), strict=True)
            questions = questions._replace(races=RaceQuestions(np.array(racing), np.array(keys), max(counts)))
        if len(later_draws.node):
            draws, later_draws = parted(later_draws, np.isin(later_draws.node, nodes))
            questions = questions._replace(draws=_draw_questions(nodes, draws))
        download = self._reader.launch(logits, questions)
        self.under_way.append(_Batch(nodes, is_asked, questions, download, draws, failures, promises))
        self._to_draw = later_draws  # not before the launch, which may run out of memory
        tree.state[nodes[is_asked]] = UNDER_WAY
        self.queue = self.queue[tree.state[self.queue] == QUEUED]
        return len(nodes)

    def land(self) -> dict[int, str]:
        """Wait for the oldest batch, and store what it brought. Returns the seats that have failed, and why."""
        tree, (nodes, asked, questions, download, draws, failures, promises) = self.tree, self.under_way[0]
        answers = download.wait()
        self.under_way.popleft()
        tree.state[nodes[asked]] = IDLE
        broken = np.isnan(answers.any_logprob) & asked
        usable = asked & ~broken
        self._store_totals(nodes, usable & (tree.stored_children[nodes] == 0), questions, answers)
        for row, token, logprob in zip(questions.picked_rows, questions.picked_tokens, answers.picked, strict=True):
            if usable[row]:
                tree.picked[nodes[row]][token] = float(logprob)
        if len(draws.node):
            logprobs = tree.logprob[draws.node] + answers.drawn_logprob
            drawn = Drawn(draws.node, draws.number, answers.drawn_token.astype(np.int64), logprobs)
            self.drawn = joined(self.drawn, parted(drawn, usable[questions.draws.rows[questions.draws.indices]])[0])
        for index, row in enumerate(questions.races.rows.tolist()):
            if usable[row] and (wanted := self._to_race.pop(int(nodes[row]), None)):
                first = answers.race_token[index, : wanted[1]].copy(), answers.race[index, :, : wanted[1]].copy()
                self.races[int(nodes[row])] = Race(float(answers.race_allowed[index]), *first)
        if questions.events:
            self.judging.land(nodes, usable, questions.events.indices, promises, answers)
            judged = questions.events.indices.rows
            new = usable[judged] & (tree.stored_children[nodes[judged]] == 0)
            self._store(nodes[judged], new, answers.witnesses, _rows(answers.children, judged))
        if len(last := questions.last_rows):
            self._store(nodes[last], usable[last], answers.last_tokens, _rows(answers.children, last))
            usable[last] = False
        for (rows, _), children in zip(questions.more_children, answers.more_children, strict=True):
            self._store(nodes[rows], usable[rows], _rows(answers.stops, rows), children)
            usable[rows] = False
        self._store(nodes, usable, answers.stops, answers.children)
        return failures | dict.fromkeys(sorted(tree.seat[nodes[broken]].tolist()), NOT_FINITE)

    def _enqueue(self, nodes: Ints) -> None:
        nodes = self.tree.distinct(nodes[self.tree.state[nodes] == IDLE])
        self.tree.state[nodes] = QUEUED
        self.queue = np.concatenate([self.queue, nodes])

    def _next_in_line(self, batch_size: int) -> Ints:
        """Narrow sentences first, and then the oldest. The very oldest always gets a row, so it cannot starve."""
        seat_of = self.tree.seat[self.queue]
        asked = np.bincount(seat_of, minlength=len(self.usual_stops))
        seats = asked.nonzero()[0]
        seats = seats[self.pool.arrival[seats].argsort()]
        seats = seats[self.pool.may_grow(seats)]
        wanted, oldest = asked[seats], seats[0]
        wanted[0] -= 1
        order = (wanted > NARROW).argsort(kind="stable")
        seats, wanted = seats[order], wanted[order]
        granted = np.zeros_like(asked)
        granted[seats] = np.minimum(wanted, np.maximum(batch_size - 1 + wanted - wanted.cumsum(), 0))
        granted[oldest] += 1
        chosen = (granted == asked)[seat_of]
        for seat in ((granted > 0) & (granted < asked)).nonzero()[0]:  # two at most
            chosen[(seat_of == seat).nonzero()[0][: granted[seat]]] = True
        nodes: Ints = self.queue[chosen]
        return nodes

    def _computable(self, nodes: Ints) -> Ints:
        """Instead of a node whose parent has lost its slot, the first ancestor that has none."""
        tree = self.tree
        while True:
            parents = tree.parent[nodes]
            orphaned = (tree.slot[parents] == 0) & (parents != NO_NODE)
            if not orphaned.any():
                return nodes
            nodes = tree.distinct(np.where(orphaned, parents, nodes))

    def _make_room(self, asked: Ints) -> Ints:
        """Free slots for as many of these as fit in the pool with all their ancestors. Returns the rows to compute."""
        tree = self.tree
        asked = asked[self.pool.arrival[tree.seat[asked]].argsort(kind="stable")]
        while np.count_nonzero(tree.with_ancestors(asked)) > self.pool.slots_for_nodes:
            asked = asked[: len(asked) // 2]
        nodes = self._computable(asked)
        self.sweep(int(np.count_nonzero(tree.slot[nodes] == 0)), asked)
        return nodes

    def _questions(self, nodes: Ints, is_asked: Bools) -> Questions:
        tree = self.tree
        seats, wanted = tree.seat[nodes], tree.wanted[nodes] * is_asked
        children = int(self.usual_children[seats].max())
        wide = (wanted > children).nonzero()[0]
        # Each count costs a call on the device, so round them up to a few.
        counts = 1 << np.frexp(wanted[wide] - 1)[1].astype(np.int64)
        more = [(wide[counts == count], count) for count in sorted(set(counts.tolist()))]
        picked = tree.picked[nodes]
        picks = np.array([(row, token) for row in picked.nonzero()[0] for token in picked[row]], np.int64).reshape(
            -1, 2
        )
        last = (tree.depth[nodes] + 1 == self.longest[seats]).nonzero()[0] if self._open_ended else NO_INTS
        stops, sums = int(self.usual_stops[seats].max()), bool(self.wants_sums[seats].any())
        return Questions(stops, children, more, picks[:, 0], picks[:, 1], last, sums)

    def _masks(self, nodes: Ints, width: int, failures: dict[int, str]) -> Masks:
        """A parent's row is always computed before its child's, so its position is known."""
        tree, seats, depths = self.tree, self.tree.seat[nodes], self.tree.depth[nodes]
        rules: list[RowRule | None] = [None] * len(nodes)
        failed = [failures, *(batch.failures for batch in self.under_way)]
        columns = nodes, seats, tree.parent[nodes], tree.token[nodes], self.shortest[seats] - depths
        rows = zip(*(each.tolist() for each in (*columns, self.longest[seats] - depths)), strict=True)
        for row, (node, seat, parent, token, least, room) in enumerate(rows):
            if (guide := self.guides[seat]) and not any(seat in each for each in failed):
                try:
                    at = guide.after(tree.position[parent], token) if parent else guide.start(bool(tree.is_wary[node]))
                    tree.position[node] = at
                    rules[row] = RowRule.at(guide, at, least, room)
                except ConstraintFailure as failure:
                    failures[seat] = str(failure)
        return self._mask_table.masks(rules, width)

    def _store_totals(self, nodes: Ints, new: Bools, questions: Questions, answers: Answers) -> None:
        tree = self.tree
        if questions.masks and not self._open_ended:
            cramped = nodes[rows := questions.masks.cramped_rows][new[rows]]
            tree.cut_off[cramped] = tree.logprob[cramped] + answers.cut_off[new[rows]]
        if questions.sums:
            nodes = nodes[new]
            tree.ending[nodes], tree.unexplored[nodes] = np.exp(tree.logprob[nodes] + answers.sums[:, new])

    def _store(self, nodes: Ints, usable: Bools, stops: TopTokens, children: TopTokens) -> None:
        stored = self.tree.stored_children[nodes]
        if (new := usable & (stored == 0)).all():
            self.continuations.store(nodes, stops, children)
            return
        self.continuations.store(nodes[new], _rows(stops, new), _rows(children, new))
        if (more := usable & ~new & (stored < children.token.shape[1])).any():
            self.continuations.extend(nodes[more], _rows(children, more))


def _draw_questions(nodes: Ints, draws: DrawRequests) -> DrawQuestions:
    drawing, firsts, indices = np.unique(draws.node, return_index=True, return_inverse=True)
    order = nodes.argsort()
    return DrawQuestions(order[nodes.searchsorted(drawing, sorter=order)], draws.allowed[firsts], indices, draws.key)


def _rows(best: TopTokens, rows: Ints | Bools) -> TopTokens:
    return TopTokens(best.logprob[rows], best.token[rows])
