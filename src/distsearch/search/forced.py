"""The logprob of a given output, by teacher forcing through the same decoder as the searches."""

import numpy as np

from distsearch.search.base import Offer, Result
from distsearch.search.continuations import Continuations
from distsearch.search.lengths import Lengths
from distsearch.search.nbest import Output
from distsearch.search.tree import NO_NODE, NO_SLOTS, Ints, Tree


class ForcedSearch:
    demand = 1

    def __init__(self, tree: Tree, start_token: int, lengths: Lengths, number: int, token_ids: tuple[int, ...]) -> None:
        self._tree = tree
        self._lengths = lengths
        self._number = number
        self._inputs = (start_token, *token_ids[:-1])
        self._token_ids = token_ids
        self._node = np.array([NO_NODE])
        self._scored = 0
        self._logprob = 0.0

    @property
    def finished(self) -> bool:
        return self._scored == len(self._token_ids)

    def select(self, offer: Offer) -> Ints:
        if offer.busy or (offer.slots <= 0 and not offer.may_use_reserve):
            return NO_SLOTS
        self._tree.release(self._node)
        self._node = self._tree.grow(self._node, np.array([self._inputs[self._scored]]))
        return self._node

    def absorb(self, slots: Ints, continuations: Continuations) -> None:
        self._logprob += continuations.of_token(0, self._token_ids[self._scored])
        self._scored += 1

    def results(self) -> list[Result]:
        output = Output(self._lengths.score(self._logprob, self._scored), self._token_ids, self._logprob)
        return [Result("reference", self._number, "done", [output], self._scored)]

    def close(self) -> None:
        self._tree.release(self._node)
