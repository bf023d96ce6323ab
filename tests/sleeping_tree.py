"""A made-up search for the engine that only sleeps.

Its states are the numbers below its size, and a subtree is a range of them. Like a real search, it cannot
tell how large a subtree is when it cuts.
"""

import random
from collections import Counter, deque
from itertools import pairwise

import numpy as np

from distsearch.records.open_tree import OpenTree
from distsearch.records.saved_walk import Cut, Piece, SavedWalk

MAX_OPEN = 128  # beyond this it goes depth first


class SleepingTree:
    def __init__(self, task, size):
        self.size, self.is_piece = size, task.allowance is not None
        self.budget = task.allowance if self.is_piece else task.searches.budget
        self.states, self.open = [], deque([(0, size)])
        self._sizes, self._chance = task.searches.exact, random.Random(task.line)
        for earlier in sorted(task.saved, key=lambda walk: walk.expanded)[-1:]:  # the furthest, as an engine takes
            self.states = earlier.findings["state_logprobs"].astype(int).tolist()
            starts, ends = (
                column[earlier.tree.node].astype(int) for column in (earlier.tree.token, earlier.tree.logprob)
            )
            self.open = deque(zip(starts.tolist(), ends.tolist(), strict=True))

    @property
    def ended(self):
        return not self.open or len(self.states) >= self.budget

    def expand(self, count):
        """Returns how many it did."""
        before = len(self.states)
        while not self.ended and len(self.states) < before + count:
            start, end = self.open.popleft() if len(self.open) < MAX_OPEN else self.open.pop()
            self.states.append(start)
            edges = sorted({start + 1, end, *(self._chance.randint(start + 1, end) for _ in range(2))})
            self.open += pairwise(edges)
        return len(self.states) - before

    def outcome(self):
        if self.open:
            return {"status": "budget", "states": len(self.states), "floor": None, "floor_estimate": self.size}
        once = sum(count == 1 for count in Counter(self.states).values())
        return {"status": "proven", "states": len(self.states), "floor": once}

    def piece(self, subtrees, states=()):
        starts, ends = np.array([(0, 0), *subtrees]).T
        nodes, zeros = np.arange(len(starts), dtype=np.int32), np.zeros(len(starts), np.int32)
        tree = OpenTree.empty()._replace(parent=zeros, token=starts.astype(np.int32), logprob=ends.astype(float))
        tree = tree._replace(depth=np.minimum(nodes, 1), node=nodes[1:], taken=zeros[1:], listed=zeros[1:])
        tree = tree._replace(unexplored=np.zeros(len(subtrees)))
        counts = dict.fromkeys(self._sizes, len(states))
        findings = {"state_logprobs": np.array(states, np.float32)}
        return SavedWalk("exact", counts, len(states), tree=tree, findings=findings)

    def saved(self, with_open=True):
        return self.piece(self.open if with_open else (), self.states)

    def cut(self, pieces):
        shares = max(1, min(pieces + 1, len(self.open) // 2, (self.budget - len(self.states)) // 200))
        if shares < 2 and (pieces or not self.is_piece):
            return None
        done, spent, subtrees = self.saved(with_open=False), len(self.states), list(self.open)
        self.open, self.states = deque(subtrees[::shares]), []
        self.is_piece, limit, self.budget = True, self.budget, (self.budget - spent) // shares
        given = tuple(self.piece(subtrees[share::shares]) for share in range(1, shares))
        return Cut(done, spent, given, Piece(self.piece(self.open), self.budget), limit)
