"""The nodes of events: their verdicts, what the device is asked about their rows, and what it answers.

An event has a root of its own. Below it, logprobs are the sampler's, a node's *stops* are the tokens that decide for
the event, and its children are those that leave it open.
"""

from typing import NamedTuple

import numpy as np

from distsearch.records.errors import ConstraintFailure
from distsearch.search.arrays import Bools, Ints
from distsearch.search.device.logits import Answers, TopTokens
from distsearch.search.device.verdicts import EventIndices, EventQuestions
from distsearch.search.judges.base import INSIDE, NO_TOKEN, OUTSIDE, Judge, Prefix, Verdicts, all_alike
from distsearch.search.tree.continuations import Continuations
from distsearch.search.tree.nodes import Tree


class PathsAt(NamedTuple):
    """The paths that have reached one node."""

    keys: Ints
    barred: list[int]  # the children that the walk has expanded


class Step(NamedTuple):
    """For those paths, as `read_verdicts` gives it."""

    sums: np.ndarray
    numbers: np.ndarray
    token: np.ndarray
    best_promise: float


class Judging:
    def __init__(self, tree: Tree, continuations: Continuations, seats: int) -> None:
        self.judges = np.full(seats, None)
        self.wanted: dict[int, PathsAt] = {}  # by node
        self.steps: dict[int, Step] = {}  # by node; the asker takes them from here
        self._failures: dict[int, str] = {}  # by seat
        self._tree, self._continuations = tree, continuations

    def root_like(self, root: int, judge: Judge) -> int:
        tree = self._tree
        (new,) = tree.roots(tree.seat[[root]], tree.token[[root]]).tolist()
        self.judges[tree.seat[root]], tree.prefix[new], tree.is_judged[new] = judge, judge.root, True
        try:
            self._expect_usual(new)
        except ConstraintFailure as failure:
            self._failures[int(tree.seat[root])] = str(failure)
        return int(new)

    def is_judged(self, nodes: Ints) -> Bools:
        return self._tree.is_judged[self._tree.root[nodes]]

    def prefix(self, node: int) -> Prefix:
        """Raises ConstraintFailure. The ancestors of a saved walk's nodes are judged only now."""
        tree, lacking = self._tree, []
        while not tree.prefix[node]:
            lacking.append(node)
            node = int(tree.parent[node])
        found: Prefix = tree.prefix[node]
        for node in reversed(lacking):
            found = tree.prefix[node] = self.judges[tree.seat[node]].after(found, int(tree.token[node]))
            self._expect_usual(node)
        return found

    def settle(self, nodes: Ints) -> None:
        """Those that decide the event need no row. One whose judge fails gets one, which brings the failure."""
        tree, verdicts = self._tree, {}
        for node in nodes[self.is_judged(nodes) & (tree.stored_children[nodes] == 0)].tolist():
            try:
                if tree.seat[node] not in self._failures and (verdict := self.prefix(node).verdict) is not None:
                    verdicts[node] = verdict
            except ConstraintFailure as failure:
                self._failures[int(tree.seat[node])] = str(failure)
        if verdicts:
            nodes, own = np.array(list(verdicts)), np.where(list(verdicts.values()), 0, -np.inf).astype(np.float32)
            token = np.full((len(nodes), 1), NO_TOKEN, np.int32)
            none = TopTokens(np.full_like(own[:, None], -np.inf), token)
            self._continuations.store(nodes, TopTokens(own[:, None], token), none)
            tree.ending[nodes], tree.unexplored[nodes] = np.exp(tree.logprob[nodes] + own), 0

    def cancel(self, seat: int) -> None:
        self._failures.pop(seat, None)
        for table in (self.wanted, self.steps):
            for node in [node for node in table if self._tree.seat[node] == seat]:
                del table[node]

    def questions(
        self, nodes: Ints, rows: Ints, allowed: Ints, width: int, failures: dict[int, str]
    ) -> tuple[EventQuestions, list[float]]:
        """About these of a batch's rows. Also returns each one's best promise."""
        tables: dict[int, tuple[int, np.ndarray]] = {}
        exceptions: list[tuple[int, int, int]] = []
        of_rows, promises, paths = [], [], [np.zeros((2, 0), np.int64)]
        for index, (node, seat) in enumerate(zip(nodes[rows].tolist(), self._tree.seat[nodes[rows]], strict=True)):
            verdicts = Verdicts(all_alike(OUTSIDE, width), {})
            try:
                verdicts = verdicts if seat in self._failures else self._verdicts(node, self.judges[seat], width)
            except ConstraintFailure as failure:
                self._failures[int(seat)] = str(failure)
            if seat in self._failures:
                failures[int(seat)] = self._failures[seat]
            own = verdicts.exceptions
            if wanted := self.wanted.get(node):
                own = own | dict.fromkeys(wanted.barred, OUTSIDE)
                paths.append(np.stack([np.full_like(wanted.keys, index), wanted.keys]))
            of_rows.append(tables.setdefault(id(verdicts.codes), (len(tables), verdicts.codes))[0])
            promises.append(verdicts.best_promise)
            exceptions += ((index, token, code) for token, code in own.items() if token < width)
        columns = *np.array(exceptions, np.int64).reshape(-1, 3).T, *np.concatenate(paths, axis=1)
        table = np.stack([codes for _, codes in tables.values()])
        deciding = np.union1d(np.flatnonzero((table == INSIDE).any(0)), [0, *columns[1][columns[2] == INSIDE]])
        return EventQuestions(
            table, EventIndices._make([rows, allowed, np.array(of_rows), *columns, deciding])
        ), promises

    def land(self, nodes: Ints, usable: Bools, asked: EventIndices, promises: list[float], answers: Answers) -> None:
        """Before the rows' continuations are stored."""
        tree, nodes, usable = self._tree, nodes[asked.rows], usable[asked.rows]
        new = usable & (tree.stored_children[nodes] == 0)
        sums = np.exp(tree.logprob[nodes[new], None] + answers.event_sums[new, :2])
        tree.ending[nodes[new]], tree.unexplored[nodes[new]] = sums.T
        indices, starts, counts = np.unique(asked.path_indices, return_index=True, return_counts=True)
        for index, start, end in zip(indices.tolist(), starts.tolist(), (starts + counts).tolist(), strict=True):
            if usable[index] and self.wanted.pop(int(nodes[index]), None):
                drawn = answers.path_logprob[start:end].copy(), answers.path_token[start:end].copy()
                self.steps[int(nodes[index])] = Step(answers.event_sums[index].copy(), *drawn, promises[index])

    def usual_children(self, nodes: Ints) -> tuple[Ints, Ints]:
        """The undecided children along the usual tokens of the event's texts, each with its parent's index.

        They are not among their parents' children, so that a walk can expand them at once, however unlikely they are.
        """
        tree, found = self._tree, []
        for index in np.flatnonzero(self.is_judged(nodes) & (tree.picked[nodes] != 0)).tolist():
            picked = tree.picked[nodes[index]].items()
            found += [(index, token, logprob) for token, logprob in picked if logprob > -np.inf]
        indices, tokens = (np.array([each[column] for each in found], np.int64) for column in (0, 1))
        logprobs = tree.logprob[nodes[indices]] + [logprob for *_, logprob in found]
        return indices, tree.children(nodes[indices], tokens, logprobs)

    def _usual_verdicts(self, node: int) -> dict[int, bool | None]:
        prefix, judge = self._tree.prefix[node], self.judges[self._tree.seat[node]]
        return {token: judge.after(prefix, token).verdict for token in prefix.usual} if prefix.verdict is None else {}

    def _expect_usual(self, node: int) -> None:
        if self._tree.prefix[node].usual:
            undecided = [token for token, verdict in self._usual_verdicts(node).items() if verdict is None]
            self._tree.picked[node] = dict.fromkeys(undecided, np.nan) or 0

    def _verdicts(self, node: int, judge: Judge, width: int) -> Verdicts:
        verdicts = judge.verdicts(prefix := self.prefix(node), width)
        if not prefix.usual:
            return verdicts
        usual = {token: INSIDE if verdict else OUTSIDE for token, verdict in self._usual_verdicts(node).items()}
        return verdicts._replace(exceptions=verdicts.exceptions | usual)
