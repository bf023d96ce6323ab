"""The open nodes of exact searches, which drop all that cannot beat γ and remember the best of it."""

import numpy as np

from distsearch.search.arrays import Bools, Floats, Ints, rows_of
from distsearch.search.fetcher import Fetcher
from distsearch.search.ledger import Ledger
from distsearch.search.open_nodes import OpenNodes, OpenTable


class FrontierTable(OpenTable):
    def __init__(self, fetcher: Fetcher, ledger: Ledger) -> None:
        super().__init__(fetcher)
        self._ledger = ledger

    def prune(self, places: Ints, seats: Bools) -> Ints:
        """Of these places, drop the seats' nodes that matter to no leading goal. Returns the others."""
        nodes, ledger = self.nodes, self._ledger
        goes = seats[nodes.seat[places]] & (nodes.best[places] <= ledger.lead_cutoff[nodes.cell[places]])
        dropped = self.remove(places[goes])
        np.maximum.at(ledger.best_dropped, dropped.cell, dropped.best)
        return places[~goes]

    def best_unexpanded(self, seats: Bools) -> Floats:
        """[seats, depths]: the best logprob among the open and the dropped prefixes."""
        table, nodes = self._ledger.best_dropped.reshape(len(seats), -1)[seats], rows_of(self.nodes, self.places(seats))
        np.maximum.at(table, ((seats.cumsum() - 1)[nodes.seat], nodes.cell % self._ledger.depths), nodes.best)
        return table

    def _worth_keeping(self, nodes: OpenNodes) -> Ints:
        """The places of those above their cutoff. The others count as dropped."""
        above = nodes.best > self._ledger.keep_cutoff[nodes.cell]
        dropped = (~above).nonzero()[0]
        np.maximum.at(self._ledger.best_dropped, nodes.cell[dropped], nodes.best[dropped])
        return above.nonzero()[0]
