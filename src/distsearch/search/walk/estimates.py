"""When the floors of running walks are estimated: when an objective asks, and for the time left."""

from typing import NamedTuple

from distsearch.records.saved_walk import Outlook
from distsearch.search.arrays import Ints
from distsearch.search.objectives.base import Goal
from distsearch.search.tree.fetcher import Fetcher
from distsearch.search.walk.ledger import Ledger
from distsearch.search.walk.probe import Probes

# Prefixes kept at each depth. A long walk can afford a closer estimate.
MIN_WIDTH, MAX_WIDTH, STATES_PER_WIDTH = 8, 64, 2_000
# An outlook is renewed when a walk's states have grown by this factor, while all of them cost this share of states.
OUTLOOK_SPACING = 4
OUTLOOK_SHARE = 0.03
FIRST_OUTLOOK_STATES = 1_000


class _Purpose(NamedTuple):
    seat: int
    goal: Goal


class Estimates:
    def __init__(self, ledger: Ledger, fetcher: Fetcher) -> None:
        self._ledger = ledger
        self._asked, self._interim = Probes[_Purpose](fetcher), Probes[_Purpose](fetcher)
        self._expected: dict[int, int] = {}  # by seat
        self._next_outlook: dict[int, int] = {}  # by seat, in states

    def held(self) -> list[Ints]:
        return [self._asked.held(), self._interim.held()]

    def drop(self, seat: int) -> None:
        self._asked.drop(seat)
        self._interim.drop(seat)
        self._expected.pop(seat, None)
        self._next_outlook.pop(seat, None)

    def ask(self, seat: int, goal: Goal, cutoff: float) -> None:
        self._ledger.waits[seat] += 1
        self._start(self._asked, seat, goal, cutoff)

    def advance(self, woken: set[int]) -> bool:
        """False if no row had come. Adds to `woken` the seats that waited for an estimate and have it."""
        asked, interim = self._asked.advance(), self._interim.advance()
        for (seat, goal), estimate in asked or ():
            goal.floor_estimate = estimate
            self._ledger.waits[seat] -= 1
            woken.add(seat)
        self._expected |= {purpose.seat: estimate for purpose, estimate in interim or ()}
        return asked is not None or interim is not None

    def outlooks(self) -> dict[int, Outlook]:
        """By seat. The last open goal, which is the longest list or output, stands for its walk. A sum has no floor."""
        ledger, outlooks = self._ledger, {}
        for seat, walk in ledger.walks.items():
            states, affordable = ledger.expanded[seat], self._interim.rows <= OUTLOOK_SHARE * ledger.total_expanded
            if affordable and states >= self._next_outlook.get(seat, FIRST_OUTLOOK_STATES) and not ledger.adds_up[seat]:
                self._next_outlook[seat], goal = OUTLOOK_SPACING * states, walk.objective.open_goals[-1]
                self._start(self._interim, seat, goal, goal.cutoff)
            expected, budget = self._expected.get(seat), walk.objective.stage.task.searches.budget
            outlooks[seat] = Outlook(ledger.spent(seat), expected and min(expected, budget))
        return outlooks

    def _start(self, probes: Probes[_Purpose], seat: int, goal: Goal, cutoff: float) -> None:
        width = min(max(MIN_WIDTH, int(self._ledger.expanded[seat]) // STATES_PER_WIDTH), MAX_WIDTH)
        probes.start(_Purpose(seat, goal), self._ledger.walks[seat].objective.stage.root, cutoff, goal.longest, width)
