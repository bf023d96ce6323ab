"""The books of one walk that several workers share.

At every moment, each subtree of the search is in exactly one of three places: the work that is done, a piece that is
waiting here, or a piece that is out. A piece that is out is kept as it was handed over, so the death of its worker
changes nothing. No piece yields a record: when none is out, all are merged and one worker ends the search.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from distsearch.records.saved_walk import Cut, Output, Piece, SavedWalk
from distsearch.search.objectives import merge

MIN_ALLOWANCE = 200  # fewer states are not worth a worker's time to load a piece


class Split:
    def __init__(self, limit: int, like: SavedWalk) -> None:
        self.abandoned = False  # its records are stored as failed
        self.spent = 0  # states in the work that is done
        self.expected: int | None = None  # the latest estimate of the states that it takes in all
        self.out: dict[Hashable, Piece] = {}  # by unit
        self._limit = limit
        self._best = like.blank()  # the best outputs that any piece has found
        self._untold: set[tuple[int, ...]] = set()
        self._done: list[SavedWalk] = []
        self._waiting: list[SavedWalk] = []

    def enter(self, unit: Hashable, cut: Cut) -> None:
        """Replace a unit's piece by what its worker has made of it."""
        self.out.pop(unit, None)
        self.learn(cut.done.outputs)
        self._done.append(replace(cut.done, outputs=()))
        self.spent += cut.spent
        self._waiting += cut.given
        if cut.kept:
            self.out[unit] = cut.kept

    def learn(self, outputs: Iterable[Output]) -> None:
        known = {output.token_ids for output in self._best.outputs}
        self._best = merge([self._best, self._best.blank(outputs)])
        self._untold |= {output.token_ids for output in self._best.outputs} - known

    def take_untold(self) -> tuple[Output, ...]:
        """The outputs that have entered the list since the last call."""
        untold, self._untold = self._untold, set()
        return tuple(output for output in self._best.outputs if output.token_ids in untold) if untold else ()

    def take_waiting(self) -> list[Piece]:
        """Pieces with equal shares of the states that nobody holds. The caller enters them in `out`."""
        spare = self._limit - self.spent - sum(piece.allowance for piece in self.out.values())
        count = min(len(self._waiting), spare // MIN_ALLOWANCE)
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        return [Piece(walk, spare // count) for walk in taken]

    def with_best(self, unit: Hashable) -> SavedWalk:
        return merge([self.out[unit].walk, self._best])

    def parts(self) -> list[SavedWalk]:
        """Merged, they are the whole search, as far as its workers have told of it."""
        return [self._best, *self._done, *self._waiting, *(piece.walk for piece in self.out.values())]
