"""Turning a running walk into a `SavedWalk`, whole or in pieces, and back."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from distsearch.records.open_tree import OpenTree
from distsearch.records.saved_walk import Cut, Outlook, Output, Piece, ResumableTask, SavedWalk
from distsearch.search.arrays import Bools, Floats, Ints, parted, rows_of
from distsearch.search.method import EngineParts
from distsearch.search.stage import Stage
from distsearch.search.walk.dive import Dives
from distsearch.search.walk.estimates import Estimates
from distsearch.search.walk.ledger import Ledger, lacking
from distsearch.search.walk.open_nodes import Entries, OpenNodes
from distsearch.search.walk.probe import GROWTH

MAX_UNTAKEN = 16  # children of an entry that travel with it; more would cost its next owner a row
BLOCKS_PER_PIECE = 8
MIN_ENTRIES_PER_PIECE = 2
MIN_STATES_PER_PIECE = 200  # a walk is not cut before it has spent this many, nor into smaller allowances
# What a piece costs its new owner beyond its states, since keys and values do not travel.
ROWS_PER_ENTRY, ROWS_PER_PIECE = 3, 500


class Saving:
    """An engine's `Handover`, which explains the calls that take a line."""

    def __init__(self, parts: EngineParts, ledger: Ledger, nodes: OpenNodes, dives: Dives, floors: Estimates) -> None:
        self._tree, self._continuations = parts.fetcher.tree, parts.fetcher.continuations
        self._sentences, self.drop = parts.resumable, parts.drop
        self._ledger, self._open, self._dives, self._estimates = ledger, nodes, dives, floors
        self._ended: list[tuple[int, SavedWalk | Cut]] = []

    def take_ended(self) -> list[tuple[int, SavedWalk | Cut]]:
        ended, self._ended = self._ended, []
        return ended

    def expanded(self, line: int) -> int:
        return 0 if (seat := self._seat(line)) is None else int(self._ledger.expanded[seat])

    def save(self, line: int) -> SavedWalk | None:
        return None if (seat := self._seat(line)) is None else self._save(seat)

    def movable(self, line: int) -> bool:
        return line in self._sentences and (self._sentences[line].seat < 0 or self._seat(line) is not None)

    def outputs(self, line: int) -> Sequence[Output]:
        return () if (seat := self._seat(line)) is None else self._ledger.walks[seat].objective.outputs()

    def offer(self, line: int, outputs: Iterable[Output]) -> None:
        if (seat := self._seat(line)) is not None:
            self._ledger.walks[seat].objective.offer(outputs)
            self._ledger.refresh(seat)
            self._dives.refresh(seat)

    def outlooks(self) -> dict[int, Outlook]:
        walks = self._ledger.walks.items()
        return {walk.objective.stage.task.line: self._estimates.outlook(seat) for seat, walk in walks}

    def cut(self, line: int, pieces: int) -> Cut | None:
        if (seat := self._seat(line)) is not None:
            return None if self._sentences[line].stages else self._cut(seat, pieces)
        task = self._sentences[line].task if line in self._sentences else None
        if isinstance(task, ResumableTask) and task.allowance is not None and not pieces:  # it has not begun
            return Cut(task.saved[0].blank(), 0, (), Piece(task.saved[0], task.allowance))
        return None

    def _seat(self, line: int) -> int | None:
        """None unless the line is in a walk."""
        seat = self._sentences[line].seat if line in self._sentences else -1
        return seat if seat in self._ledger.walks else None

    def end_walk(self, seat: int) -> None:
        """Hand over a walk that has work left, even if only for a size that is not wanted now."""
        objective = self._ledger.walks[seat].objective
        if isinstance(objective.stage.task, ResumableTask) and not all(goal.is_proven for goal in objective.goals):
            self._ended.append((objective.stage.task.line, self._save(seat)))

    def end_piece(self, seat: int, *, is_close: bool) -> None:
        """If it has only spent its allowance, its open prefixes go to another."""
        ledger, whole = self._ledger, self._save(seat)
        line, cut = ledger.walks[seat].objective.stage.task.line, Cut(whole, ledger.spent(seat))
        own = rows_of(self._open.entries, self._open.still_open(seat))
        if (own.best > ledger.lead_cutoff[own.cell]).any() and not is_close:
            rest = self._piece(seat, whole, np.ones(len(whole.tree.node), bool))
            cut = Cut(replace(whole, tree=OpenTree.empty()), cut.spent, (rest,))
        self._ended.append((line, cut))
        self.drop(line)

    def _save(self, seat: int) -> SavedWalk:
        ledger, walk, cells = self._ledger, self._ledger.walks[seat], self._ledger.cells_of(seat)
        tree = self._lift(seat)  # first, since it may drop prefixes
        return SavedWalk(
            walk.objective.stage.kind,
            {goal.size: states for goal, states in ledger.states(seat) if not goal.is_proven},
            int(ledger.expanded[seat]) - walk.elsewhere,
            lacking(walk.objective.goals, ledger.best_dropped[cells]),
            tree,
            walk.objective.outputs(),
            walk.objective.findings(),
            ledger.best_dropped[cells].copy(),
            ledger.best_seen[cells].copy(),
            float(ledger.dropped_mass[seat]),
            next_dive=int(self._dives.next_at[seat]),
        )

    def _lift(self, seat: int) -> OpenTree:
        """Its entries are the seat's in the table, in their order, and then those whose rows are awaited."""
        tree, own = self._tree, rows_of(self._open.entries, self._open.still_open(seat))
        asked, _ = parted(self._open.asked, self._open.asked.seat == seat)
        needy, unread = parted(asked, asked.taken > 0)
        read, taken = np.concatenate([own.node, needy.node]), np.concatenate([own.taken, needy.taken])
        if not len(entries := np.concatenate([read, unread.node])):
            return OpenTree.empty()
        every = tree.with_ancestors(entries).nonzero()[0]
        every = every[tree.depth[every].argsort(kind="stable")]
        index = np.zeros(tree.capacity, np.int32)
        index[every] = np.arange(len(every))
        cutoffs = self._ledger.keep_cutoff[self._ledger.cells_of(seat)][tree.depth[read] + 1]
        untaken = np.clip(self._continuations.count_above(read, cutoffs) - taken, 0, MAX_UNTAKEN)
        listed = np.minimum(taken + untaken + 1, tree.stored_children[read])
        return OpenTree(
            index[tree.parent[every]],
            tree.token[every].astype(np.int32),
            tree.depth[every].astype(np.int32),
            tree.logprob[every],
            index[entries],
            np.pad(taken, (0, len(unread.node))).astype(np.int32),
            np.pad(listed, (0, len(unread.node))).astype(np.int32),
            np.concatenate([tree.unexplored[read].clip(0), np.exp(tree.logprob[unread.node])]),
            *self._continuations.copy_children(read, listed),
        )

    def plant(self, stage: Stage, earlier: SavedWalk) -> None:
        """Open the prefixes of the walk that the ledger has just entered. They have no slots yet.

        They get a root of their own, since a node that another search has made may rank near-ties in another order.
        """
        tree, lifted, dives, seat = self._tree, earlier.tree, self._dives, stage.seat
        dives.reset(seat, greedy=False)
        # A dive among nodes without slots would wait at every depth for their ancestors, so most get theirs first.
        dives.next_at[seat] = max(earlier.next_dive, self._ledger.expanded[seat] + len(lifted.parent))
        dives.deepest[seat] = max([lifted.depth[-1] + 1, *(len(found.token_ids) for found in earlier.outputs)])
        nodes = np.zeros(len(lifted.parent), np.int64)
        is_own = tree.is_judged[stage.root]  # no other search has used an event's root
        nodes[:1] = stage.root if is_own else tree.roots(tree.seat[[stage.root]], tree.token[[stage.root]])
        for level in lifted.levels():
            tokens = lifted.token[level].astype(np.int64)
            nodes[level] = tree.children(nodes[lifted.parent[level]], tokens, lifted.logprob[level])
        nodes, is_read = nodes[lifted.node], lifted.listed > 0
        children = lifted.listed[is_read], lifted.child_token, lifted.child_logprob
        self._continuations.restore_children(nodes[is_read], *children)
        tree.unexplored[nodes] = lifted.unexplored
        taken, cells = lifted.taken.astype(np.int64), self._ledger.cells_of(seat).start + tree.depth[nodes] + 1
        read, unread = parted(Entries(tree.seat[nodes], nodes, taken, lifted.best_next(), cells), is_read)
        self._open.add(read)
        self._open.ask(unread.seat, unread.node)

    def _cut(self, seat: int, pieces: int) -> Cut | None:
        ledger, walk = self._ledger, self._ledger.walks[seat]
        spent, limit = ledger.spent(seat), min(goal.limit for goal in walk.objective.open_goals)
        shares = max(1, min(pieces + 1, (limit - spent) // MIN_STATES_PER_PIECE))
        must_share = pieces > 0 or not walk.is_piece
        if must_share and (shares == 1 or ledger.expanded[seat] < MIN_STATES_PER_PIECE or ledger.waits[seat]):
            return None
        whole, indices = self._save(seat), self._open.still_open(seat)
        by_cell = ledger.keep_cutoff if walk.objective.adds_up else ledger.lead_cutoff  # a sum needs every prefix
        cutoffs = by_cell[ledger.cells_of(seat)][whole.tree.depth[whole.tree.node] + 1]
        piece_of = divide(whole.tree, cutoffs, shares)
        piece_of[len(indices) :] = 0  # their rows are under way
        if must_share and not piece_of.any():
            return None
        self._open.remove(indices[piece_of[: len(indices)] > 0])
        kept, *given = (self._piece(seat, whole, piece_of == piece) for piece in np.union1d(piece_of, [0]))
        allowance = (limit - spent) // (1 + len(given))
        objective = type(walk.objective)(walk.objective.stage, walk.owed, replace(kept, outputs=whole.outputs))
        ledger.open(replace(walk, objective=objective, elsewhere=int(ledger.expanded[seat])), kept, allowance)
        return Cut(replace(whole, tree=OpenTree.empty()), spent, tuple(given), Piece(kept, allowance), limit)

    def _piece(self, seat: int, whole: SavedWalk, chosen: Bools) -> SavedWalk:
        """Where probabilities add up, each piece must shrink its gap by the factor that the whole still needs."""
        allowed = max(0.0, float(self._ledger.allowed_gap[seat]) - whole.dropped_mass)
        share = float(whole.tree.unexplored[chosen].sum()) / (float(whole.tree.unexplored.sum()) or 1.0)
        return replace(whole.blank(), tree=whole.tree.only(chosen), allowed_gap=allowed * share)


def divide(lifted: OpenTree, cutoffs: Floats, pieces: int) -> Ints:
    """By entry, the number of its piece. Piece 0 stays, and has all unread states. Some pieces may get nothing.

    A piece's new owner must compute its entries' ancestors again. So the few entries that promise the most states are
    given away, and neighbours in the tree stay together in blocks.
    """
    margin = lifted.best_next() - np.maximum(cutoffs, -1e6)  # while a list is short, its cutoff is -inf
    live = np.flatnonzero((margin > 0) & (lifted.listed > 0))
    live = live[margin[live].argsort(kind="stable")]
    piece_of, takers = np.zeros(len(margin), np.int64), min(pieces, len(live) // MIN_ENTRIES_PER_PIECE) - 1
    if takers < 1:
        return piece_of
    states = np.exp(GROWTH * (margin[live] - max(0, margin[live[-1]] - 100)))
    # These are only guesses, so a few heavy entries must not leave the other pieces with crumbs.
    states = np.minimum(states, states[-takers - 1])
    rows_from_here = (states + ROWS_PER_ENTRY)[::-1].cumsum()[::-1]
    travels = states.cumsum() >= rows_from_here / takers + ROWS_PER_PIECE
    if travels.any():
        weights = np.zeros(len(margin))
        weights[live[travels]] = states[travels]
        blocks = (lifted.positions(weights) + weights / 2) * (takers * BLOCKS_PER_PIECE / weights.sum())
        piece_of[live[travels]] = 1 + np.unique(blocks[live[travels]].astype(np.int64), return_inverse=True)[1] % takers
    return piece_of
