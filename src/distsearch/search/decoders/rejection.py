"""Exact samples under a constraint, by rejection on the tree.

Picture endless free draws that arrive at random times, one per unit on average. Those that pass through a prefix then
arrive at the rate of its probability, and independently of those of any prefix beside it. The first n that match are n
exact samples, as in plain rejection. To find them, it is enough to expand each prefix at the time of its first draw.
Tokens that the constraint rules out there are never visited, so no mass is rejected twice. This is A* sampling
(Maddison, Tarlow and Minka, 2014) with replacement. Times are kept as logarithms, since matches may be very rare.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from distsearch.records.kinds import MBR
from distsearch.records.saved_walk import Output
from distsearch.search.arrays import Ints, seed_of
from distsearch.search.decoders.draws import Sample, ranked
from distsearch.search.method import EngineParts, Needs
from distsearch.search.stage import Result, Stage
from distsearch.search.tree.fetcher import Race

FIRST_TOKENS, WIDENING = 16, 8  # a row brings so many tokens, and so many times as many when they are used up
MIN_WIDTH, MAX_WIDTH, STATES_PER_ROW = 4, 256, 16  # rows of one round; the later ones may prove to be of no use
MAX_OPEN = 100_000
NO_MATCH = "no output matches the constraint within the length limits"
_MASK = 2**64 - 1


@dataclass(slots=True)
class _Prefix:
    node: int
    key: int  # the seed of its noise; it follows from its tokens alone
    time: float  # of its first draw
    logprob: float  # under the sampler
    race: Race | None = None
    wanted: int = FIRST_TOKENS
    taken: set[int] = field(default_factory=set)  # tokens
    next: int = 0  # in `race`


@dataclass
class _Search:
    """One sentence's."""

    sample: Sample
    count: int
    open: list[tuple[float, int, _Prefix]] = field(default_factory=list)  # a heap, by the time of its next token
    asked: list[_Prefix] = field(default_factory=list)
    arrivals: list[tuple[float, int]] = field(default_factory=list)  # a heap of the first, by their negated times
    state_times: list[float] = field(default_factory=list)
    horizon: float = math.inf  # the earliest time of a prefix that was given up

    @property
    def deadline(self) -> float:
        """No later draw is among the first."""
        return -self.arrivals[0][0] if len(self.arrivals) == self.count else math.inf


class ConstrainedDraws:
    """It serves `draws` and `mbr`, as `Draws` does. Each sentence goes in rounds, so no batch changes its result."""

    def __init__(self, parts: EngineParts) -> None:
        self.results: list[Result] = []
        self._fetcher, self._tree, self._decoding = parts.fetcher, parts.fetcher.tree, parts.decoding
        self._stop_ids = set(parts.codec.stop_ids)
        self._running: dict[int, _Search] = {}
        self._for_mbr: dict[int, _Search] = {}

    def needs(self, kind: str, sizes: Sequence[int]) -> Needs:
        return Needs(MIN_WIDTH, 1, 1)

    def start(self, stages: Sequence[Stage]) -> None:
        for stage in stages:
            if (search := self._for_mbr.pop(stage.seat, None)) and search.sample.stage.task is stage.task:
                self._give_results(stage, search)
                continue
            search = _Search(Sample(stage, np.zeros(0, np.int64)), max((*stage.sizes, *stage.task.searches.mbr)))
            self._running[stage.seat] = search
            key = seed_of(self._decoding.draw_seed, stage.task.source) & _MASK
            search.asked = [_Prefix(stage.root, key, -math.inf, 0.0)]
            search.state_times = [-math.inf]
            self._ask(search)

    def held(self) -> Ints:
        searches = self._running.values()
        nodes = [prefix.node for each in searches for prefix in (*each.asked, *(entry[2] for entry in each.open))]
        return np.array(nodes, np.int64)

    def drop(self, seat: int) -> None:
        self._running.pop(seat, None)

    def advance(self) -> bool:
        races = self._fetcher.races
        ready = [each for each in self._running.values() if all(prefix.node in races for prefix in each.asked)]
        for search in ready:
            for prefix in search.asked:
                prefix.race, prefix.next = races.pop(prefix.node), 0
                self._reopen(search, prefix)
            self._next_round(search)
            if search.asked:
                self._ask(search)
                continue
            stage = self._running.pop(search.sample.stage.seat).sample.stage
            self._settle(search)
            self._give_results(stage, search)
            if stage.kind != MBR and stage.task.searches.mbr:
                self._for_mbr[stage.seat] = search
        return bool(ready)

    def _ask(self, search: _Search) -> None:
        signed = np.array([prefix.key for prefix in search.asked], np.uint64).view(np.int64).tolist()
        pairs = zip(search.asked, signed, strict=True)
        self._fetcher.ask_for_races({prefix.node: (key, prefix.wanted) for prefix, key in pairs})

    def _reopen(self, search: _Search, prefix: _Prefix) -> None:
        """Enter a prefix at the time of its next token. If none is left, at that of its last, to fetch more then."""
        assert prefix.race
        allowed, tokens, (waits, _, _) = prefix.race
        while prefix.next < len(tokens) and tokens[prefix.next] in prefix.taken and waits[prefix.next] < math.inf:
            prefix.next += 1
        wait = float(waits[min(prefix.next, len(tokens) - 1)])
        if wait == math.inf or prefix.next == len(tokens) < prefix.wanted:
            return
        # Its first draw goes on with an allowed token at the chance of those. The other tokens' waits start then.
        if prefix.time > -math.inf and math.log(_uniform(_mixed(prefix.key, -1))) < allowed:
            wait += math.log(-math.expm1(float(waits[0]) - wait)) if wait > waits[0] else -math.inf
        heapq.heappush(search.open, (_log_sum(prefix.time, wait - prefix.logprob), prefix.key, prefix))

    def _next_round(self, search: _Search) -> None:
        stage, states, search.asked = search.sample.stage, len(search.state_times), []
        width = min(max(MIN_WIDTH, search.count, states // STATES_PER_ROW), MAX_WIDTH)
        new: list[tuple[int, int, float]] = []
        new_prefixes: list[_Prefix] = []
        while search.open and search.open[0][0] < min(search.deadline, search.horizon) and len(search.asked) < width:
            time, _, prefix = search.open[0]
            assert prefix.race
            if prefix.next == len(prefix.race.token):
                prefix.wanted *= WIDENING
                search.asked.append(heapq.heappop(search.open)[2])
                continue
            token, (_, sampled, own) = int(prefix.race.token[prefix.next]), prefix.race.numbers[:, prefix.next].tolist()
            child = _Prefix(0, _mixed(prefix.key, token), time, prefix.logprob + sampled)
            logprob = float(self._tree.logprob[prefix.node]) + own
            if token in self._stop_ids or self._tree.depth[prefix.node] + 1 == stage.lengths.longest:
                self._add_output(search, child, (prefix.node, token, logprob))
            elif len(search.state_times) >= stage.task.searches.budget:
                break
            else:
                search.state_times.append(time)
                search.asked.append(child)
                new_prefixes.append(child)
                new.append((prefix.node, token, logprob))
            heapq.heappop(search.open)
            prefix.taken.add(token)
            self._reopen(search, prefix)
        if new:
            nodes = self._tree.children(*map(np.array, zip(*new, strict=True)))
            for child, node in zip(new_prefixes, nodes.tolist(), strict=True):
                child.node = node
        if len(search.open) > MAX_OPEN:
            search.open.sort()
            search.horizon = min(search.horizon, search.open[MAX_OPEN * 3 // 4][0])
            del search.open[MAX_OPEN * 3 // 4 :]

    def _add_output(self, search: _Search, end: _Prefix, move: tuple[int, int, float]) -> None:
        """With all its draws before the deadline."""
        sample, (node, token, logprob) = search.sample, move
        (token_ids,), paths = self._tree.spell(np.array([node]), np.array([token]), np.array([logprob]))
        time, number = end.time, 0
        while time < search.deadline:
            heapq.heappush(search.arrivals, (-time, len(sample.outputs)))
            if len(search.arrivals) > search.count:
                heapq.heappop(search.arrivals)
            time = _log_sum(time, math.log(-math.log(_uniform(_mixed(end.key, number := number + 1)))) - end.logprob)
        sample.outputs.append(Output(sample.stage.lengths.score(logprob, len(token_ids)), token_ids, logprob))
        sample.paths.append(paths[0])

    @staticmethod
    def _settle(search: _Search) -> None:
        """Only draws before every open prefix are certain to be the first."""
        search.horizon = min([search.horizon, *(time for time, _, _ in search.open[:1])])
        search.arrivals = [each for each in sorted(search.arrivals, reverse=True) if -each[0] <= search.horizon]
        search.sample.output_of = np.array([index for _, index in search.arrivals], np.int64)
        search.open = []

    def _give_results(self, stage: Stage, search: _Search) -> None:
        results = []
        for size in stage.sizes:
            result, is_whole = search.sample.first(size), size <= len(search.arrivals)
            last = -search.arrivals[size - 1][0] if is_whole else math.inf
            result.states = sum(time <= last for time in search.state_times)
            if not is_whole and search.horizon == math.inf:
                result = Result(stage.seat, size, "skipped", reason=NO_MATCH)
            elif not is_whole:
                result.status, result.budget = "budget", stage.task.searches.budget
            results.append(result)
        self.results += ranked(stage, results)


def _log_sum(one: float, other: float) -> float:
    return max(one, other) + math.log1p(math.exp(-abs(one - other)))


def _mixed(key: int, number: int) -> int:
    """A new key, by MurmurHash3's finaliser."""
    bits = (key + (number + 2) * 0xD1342543DE82EF95) & _MASK
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        bits = (bits ^ bits >> 33) * factor & _MASK
    return bits ^ bits >> 33


def _uniform(key: int) -> float:
    return ((key >> 12) + 0.5) / 2**52
