"""Turning a running pass into a `Frontier`, whole or in pieces, and back."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distsearch.records.frontier import Cut, Frontier, Piece, ResumableTask
from distsearch.search.arrays import NO_INTS, Ints, parted, rows_of
from distsearch.search.dive import Dives
from distsearch.search.fetcher import Fetcher
from distsearch.search.frontier import FrontierTable
from distsearch.search.goals import Pass
from distsearch.search.ledger import Ledger
from distsearch.search.transplant import give_away, lift, most_shares, plant


class Asked(NamedTuple):
    """Open nodes whose rows are awaited."""

    seat: Ints
    node: Ints
    taken: Ints  # 0 for a new state; more for one that needs more children


NONE_ASKED = Asked(NO_INTS, NO_INTS, NO_INTS)


class Transfers:
    def __init__(self, fetcher: Fetcher, ledger: Ledger, table: FrontierTable, dives: Dives) -> None:
        self._fetcher, self._ledger, self._table, self._dives = fetcher, ledger, table, dives

    def frontier(self, seat: int, asked: Asked = NONE_ASKED) -> Frontier:
        """Its first entries are the seat's nodes in the table, in their order."""
        ledger, places = self._ledger, self._table.still_open(seat)
        own = rows_of(self._table.nodes, places)
        asked, _ = parted(asked, asked.seat == seat)
        needy, unread = parted(asked, asked.taken > 0)
        entries, taken = np.concatenate([own.node, needy.node]), np.concatenate([own.taken, needy.taken])
        cutoffs = ledger.keep_cutoff[ledger.cells_of(seat)][self._fetcher.tree.depth[entries] + 1]
        tree = lift(self._fetcher, entries, taken, cutoffs, unread.node)
        return replace(ledger.frontier(seat), tree=tree, next_dive=int(self._dives.next_at[seat]))

    def cut(self, seat: int, pieces: int, asked: Asked) -> Cut | None:
        """See `Handover.cut`."""
        ledger, running = self._ledger, self._ledger.passes[seat]
        spent = ledger.spent(seat)
        shares = most_shares(pieces, int(ledger.expanded[seat]), running.budget - spent)
        must_share = pieces > 0 or not running.is_piece
        if must_share and shares == 1:
            return None
        whole = self.frontier(seat, asked)
        cutoffs = ledger.lead_cutoff[ledger.cells_of(seat)][whole.tree.depth[whole.tree.node] + 1]
        entries = give_away(self._table, seat, whole.tree, cutoffs, shares)
        if must_share and len(entries) == 1:
            return None
        kept, *given = (replace(whole.blank(), tree=whole.tree.only(chosen)) for chosen in entries)
        running.is_piece, running.budget = True, (running.budget - spent) // (1 + len(given))
        ledger.take_over(seat, kept)
        return Cut(replace(whole, tree=whole.blank().tree), spent, tuple(given), Piece(kept, running.budget))

    def last_cut(self, seat: int) -> Cut:
        """Of a piece that is at its end, or has spent its allowance."""
        whole, spent, places = self.frontier(seat), self._ledger.spent(seat), self._table.still_open(seat)
        nodes = rows_of(self._table.nodes, places)
        if (nodes.best <= self._ledger.lead_cutoff[nodes.cell]).all():
            return Cut(whole, spent)
        return Cut(replace(whole, tree=whole.blank().tree), spent, (replace(whole.blank(), tree=whole.tree),))

    def resume(self, running: Pass) -> Asked | None:
        """The rows that it has asked for. None if the pass has no frontier that its leading goals can go on from."""
        ledger, dives, seat, task = self._ledger, self._dives, running.stage.seat, running.stage.task
        earlier, running.earlier = running.earlier, None
        if earlier is None:
            return None
        assert isinstance(task, ResumableTask)
        ledger.open(running)
        ledger.take_over(seat, earlier)
        if not running.is_piece and ledger.has_dropped_work(seat):
            return None
        ledger.expanded[seat] = earlier.expanded + task.spent_elsewhere
        dives.reset(seat, greedy=False)
        # A dive among nodes without slots would wait at every depth for their ancestors, so most get theirs first.
        dives.next_at[seat] = max(earlier.next_dive, ledger.expanded[seat] + len(earlier.tree.parent))
        dives.deepest[seat] = max([earlier.tree.depth[-1] + 1, *(len(found.token_ids) for found in earlier.outputs)])
        unread = plant(self._fetcher, self._table, earlier.tree, running.stage.root, ledger.cells_of(seat).start)
        return Asked(unread.seat, unread.node, unread.taken)
