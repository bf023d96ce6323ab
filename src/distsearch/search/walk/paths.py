"""Random paths from a walk's open prefixes, to estimate how much of their probability lies in its event.

At each step a path adds the exact probability of the tokens that decide for the event, and goes on with one of the
undecided. An event that takes several unlikely tokens would hardly ever be met so. A path may therefore also branch to
a second token, which is drawn with a tilt towards those that begin or continue a match. Each branch's weight is its
probability over its chance of being drawn in either way, so no tilt can bias the estimate.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from distsearch.records.errors import ConstraintFailure
from distsearch.records.saved_walk import Output
from distsearch.search.arrays import NO_FLOATS, Floats, Ints, rows_of, scrambled
from distsearch.search.judges.base import BEST_CODE, NO_NEARER, NO_TOKEN, Judge
from distsearch.search.objectives.base import PathsTaken, SendPaths
from distsearch.search.tree.fetcher import Fetcher
from distsearch.search.tree.judging import PathsAt
from distsearch.search.walk.open_nodes import OpenNodes
from distsearch.search.walk.probe import chances_of

TILTED_SHARE = 1 / 3  # tilted draws for each path and step, at most; a passage gets one
WORTH = 5  # a tilted draw is certain if it promises the mean path's gain so far, divided by this
SURE_SHARE = 0.5  # a branch that stands for this share of a path always goes on
SPARE_STEPS = 3  # branches are thinned once the states that are left would not last them this long


class _Branches(NamedTuple):
    path: Ints
    node: Ints
    key: Ints  # the seed of its noise; it follows from its path's draws, so no batch changes it
    weight: Floats  # the log of the probability that it stands for
    share: Floats  # the part of a plain path that it stands for


@dataclass
class _Round:
    """One seat's paths. They take each step together."""

    judge: Judge
    states_left: int
    negligible: float
    gains: Floats  # by path
    branches: _Branches
    scale: tuple[Floats, Floats]  # for a passage: some promises, and what each lacks to be a true logprob
    states: int = 0
    nodes: list[int] = field(default_factory=list)  # whose rows it awaits
    has_left: bool = False  # the open prefixes, whose own deciding tokens the walk has counted
    witnesses: dict[tuple[int, ...], Output] = field(default_factory=dict)


class Paths:
    def __init__(self, fetcher: Fetcher, open_nodes: OpenNodes) -> None:
        self._fetcher, self._tree, self._judging, self._open = fetcher, fetcher.tree, fetcher.judging, open_nodes
        self._rounds: dict[int, _Round] = {}

    def held(self) -> list[Ints]:
        return [each.branches.node for each in self._rounds.values()]

    def drop(self, seat: int) -> None:
        self._rounds.pop(seat, None)

    def start(self, seat: int, order: SendPaths) -> None:
        tree, indices, judge = self._tree, self._open.still_open(seat), self._judging.judges[seat]
        nodes = self._open.entries.node[indices]
        indices = indices[np.lexsort((tree.logprob[nodes], tree.token[nodes], tree.depth[nodes]))]
        entries, masses = rows_of(self._open.entries, indices), self._open.masses(indices)
        chances, scale = masses / masses.sum(), (NO_FLOATS, NO_FLOATS)
        if judge.is_passage and (promises := self._promises(judge, entries.node)):
            scale, promised = promises[0], np.log(masses) + promises[1]
            promised = np.exp(promised - promised.max())
            chances = (chances + promised / promised.sum()) / 2
        # Evenly spaced draws along the summed chances spread the paths better than independent ones.
        keys = scrambled(order.seed + np.arange(order.paths + 1))
        places = (np.arange(order.paths) + _uniform(keys[-1:])) / order.paths
        chosen = np.minimum(chances.cumsum().searchsorted(places), len(chances) - 1)
        weights = tree.logprob[entries.node[chosen]] - np.log(chances[chosen])
        branches = _Branches(np.arange(order.paths), entries.node[chosen], keys[:-1], weights, np.ones(order.paths))
        self._rounds[seat] = new = _Round(judge, order.states, order.negligible, np.zeros(order.paths), branches, scale)
        self._thin(new)
        starts = rows_of(entries, np.unique(chosen))
        parents, tokens, _ = self._fetcher.continuations.children(starts.node, 0, starts.taken)
        barred = np.split(tokens, parents.searchsorted(np.arange(1, len(starts.node))))
        self._ask(new, dict(zip(starts.node.tolist(), (each.tolist() for each in barred), strict=True)))

    def advance(self) -> list[tuple[int, PathsTaken]] | None:
        """Returns the seats whose paths have all ended, or None if no row had come."""
        steps, ended = self._judging.steps, []
        ready = [(seat, each) for seat, each in self._rounds.items() if all(node in steps for node in each.nodes)]
        for seat, each in ready:
            self._step(each)
            self._thin(each)
            self._settle(each)
            self._ask(each, {})
            if not each.nodes:
                del self._rounds[seat]
                ended.append((seat, PathsTaken(each.gains, each.states, list(each.witnesses.values()))))
        return ended if ready else None

    def _promises(self, judge: Judge, nodes: Ints) -> tuple[tuple[Floats, Floats], Floats] | None:
        """A judge knows nothing of the model. The passage's usual tokens show how likely each stretch of it is."""
        try:
            prefixes = list(map(self._judging.prefix, nodes.tolist()))
            promises = np.array(list(map(judge.promise, prefixes)))
        except ConstraintFailure:  # the first row will say so
            return None
        usual = np.flatnonzero(np.array([bool(prefix.usual) for prefix in prefixes]) & (promises > -np.inf))
        if not len(usual := usual[promises[usual].argsort(kind="stable")]):
            return None
        scale = promises[usual], -self._tree.logprob[nodes[usual]] - promises[usual]
        return scale, promises + np.interp(promises, *scale)

    def _ask(self, paths: _Round, barred: dict[int, list[int]]) -> None:
        """Branches at one node share its row."""
        branches = paths.branches = rows_of(paths.branches, _first_seen(paths.branches.node).argsort(kind="stable"))
        starts = np.flatnonzero(np.diff(branches.node, prepend=0))
        paths.nodes = branches.node[starts].tolist()
        keys = zip(paths.nodes, np.split(branches.key, starts[1:]), strict=False)
        self._fetcher.ask_for_paths({node: PathsAt(own, barred.get(node, [])) for node, own in keys})

    def _step(self, paths: _Round) -> None:
        old, steps = paths.branches, list(map(self._judging.steps.pop, paths.nodes))
        counts = [len(step.token) for step in steps]
        inside, undecided, tilted = np.array([step.sums for step in steps], float).repeat(counts, axis=0).T
        best_promise = np.repeat([step.best_promise for step in steps], counts)
        if paths.has_left:
            np.add.at(paths.gains, old.path, np.exp(old.weight + inside))
            self._keep_witnesses(paths, np.unique(old.node[inside > -np.inf]))
        paths.has_left = True
        plain_chance = np.minimum(old.share / SURE_SHARE, 1) * (undecided > -np.inf)
        chances = np.stack(
            [plain_chance, self._tilted_chances(paths, old.weight + tilted - BEST_CODE, best_promise)], 1
        )
        if paths.negligible:
            chances *= np.exp(np.minimum(old.weight + undecided - np.log(paths.negligible), 0))[:, None]
        keys = scrambled(old.key[:, None] + np.arange(1, 3))
        parent, way = np.nonzero(_uniform(keys) < chances)
        logprob, code = np.concatenate([step.numbers for step in steps])[parent, way].astype(float).T
        token = np.concatenate([step.token for step in steps])[parent, way].astype(np.int64)
        # How many times as often as by its probability a token is drawn, in both ways together.
        by_tilt = np.where(code == NO_NEARER, -np.inf, code) - np.nan_to_num(tilted[parent], neginf=0)
        with np.errstate(divide="ignore"):
            rate = np.logaddexp(*(np.log(chances[parent]) + np.stack([-undecided[parent], by_tilt], 1)).T)
        nodes = self._tree.children(old.node[parent], token, self._tree.logprob[old.node[parent]] + logprob)
        # Branches of one path that meet at a node become one.
        first, same = np.unique(_first_seen(old.path[parent] << 32 | nodes), return_inverse=True)
        weights = np.full(len(first), -np.inf)
        np.logaddexp.at(weights, same, old.weight[parent] - rate)
        shares = np.bincount(same, old.share[parent] * np.exp(-rate - undecided[parent]), len(first)).astype(float)
        paths.branches = _Branches(old.path[parent][first], nodes[first], keys[parent, way][first], weights, shares)

    @staticmethod
    def _tilted_chances(paths: _Round, weights: Floats, best_promise: Floats) -> Floats:
        promised, chances = weights + best_promise, np.zeros(len(weights))
        if len(paths.scale[0]):
            promised += np.interp(best_promise, *paths.scale)
        if len(some := np.flatnonzero(promised > -np.inf)):
            most = len(paths.gains) * (1 if paths.judge.is_passage else TILTED_SHARE)
            chances[some] = chances_of(np.zeros_like(some), promised[some], np.array([most]))
        if not paths.judge.is_passage and (gain := paths.gains.mean()):
            chances = np.minimum(chances, np.exp(np.minimum(promised - np.log(gain / WORTH), 0)))
        return chances

    def _thin(self, paths: _Round) -> None:
        """Count the branches' nodes as states. If those run short, a random few stand for all, so none is cut off."""
        branches = paths.branches
        if not len(branches.node):
            return
        first, node = np.unique(_first_seen(branches.node), return_inverse=True)
        steps = paths.judge.longest + 1 - int(self._tree.depth[branches.node].min())
        count = min(len(first), max(1, (paths.states_left - steps + 1) // min(steps, SPARE_STEPS)))
        if count < len(first):
            offset = int(_uniform(scrambled(branches.key[:1] + 3))[0] * len(first))
            kept = rows_of(branches, np.flatnonzero((node * count + offset) % len(first) < count))
            factor = len(first) / count
            paths.branches = kept._replace(weight=kept.weight + np.log(factor), share=kept.share * factor)
        paths.states, paths.states_left = paths.states + count, paths.states_left - count

    def _settle(self, paths: _Round) -> None:
        """End the branches whose token was left to its judge, and has decided the event."""
        tree, branches = self._tree, paths.branches
        self._judging.settle(tree.distinct(branches.node))
        verdicts = np.array([prefix.verdict if prefix else None for prefix in tree.prefix[branches.node]], object)
        inside = rows_of(branches, np.flatnonzero(verdicts.astype(bool)))
        np.add.at(paths.gains, inside.path, np.exp(inside.weight))
        self._keep_witnesses(paths, np.unique(inside.node))
        paths.branches = rows_of(branches, np.flatnonzero([verdict is None for verdict in verdicts]))

    def _keep_witnesses(self, paths: _Round, nodes: Ints) -> None:
        """Each one's likeliest."""
        indices, tokens, logprobs = self._fetcher.continuations.stops(nodes)
        best = np.flatnonzero((np.diff(indices, prepend=-1) > 0) & (logprobs > -np.inf))
        outputs, _ = self._tree.spell(nodes[indices[best]], tokens[best], logprobs[best])
        for ids, logprob in zip(outputs, logprobs[best].tolist(), strict=True):
            paths.witnesses[ids] = Output(logprob, ids[:-1] if ids[-1] == NO_TOKEN else ids, logprob)


def _first_seen(values: Ints) -> Ints:
    """The index at which each value first stands. Nodes' numbers depend on other sentences, and this does not."""
    _, first, same = np.unique(values, return_index=True, return_inverse=True)
    return first[same]


def _uniform(keys: Ints) -> Floats:
    return (scrambled(~keys).view(np.uint64) >> np.uint64(11)) * 2.0**-53
