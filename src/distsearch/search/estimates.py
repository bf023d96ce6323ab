"""When the floors of running exact searches are estimated: once a budget is spent, and for the time left."""

from typing import NamedTuple

from distsearch.records.frontier import Outlook
from distsearch.search.arrays import Ints
from distsearch.search.fetcher import Fetcher
from distsearch.search.goals import Goal
from distsearch.search.ledger import Ledger
from distsearch.search.probe import Probes

# Prefixes kept at each depth. A long search can afford a closer estimate.
MIN_WIDTH, MAX_WIDTH, STATES_PER_WIDTH = 8, 64, 2_000
# An outlook is renewed when a search's states have grown by this factor, while all of them cost this share of states.
OUTLOOK_SPACING = 4
OUTLOOK_SHARE = 0.03
FIRST_OUTLOOK_STATES = 1_000


class _Purpose(NamedTuple):
    seat: int
    size: int | None  # of the goal whose record gets it; None for an outlook


class Estimates:
    def __init__(self, ledger: Ledger, fetcher: Fetcher) -> None:
        self._ledger = ledger
        self._final, self._interim = Probes[_Purpose](fetcher), Probes[_Purpose](fetcher)
        self._awaited: dict[_Purpose, Goal] = {}
        self._expected: dict[int, int] = {}  # by seat
        self._next_outlook: dict[int, int] = {}  # by seat, in states

    def held(self) -> list[Ints]:
        return [self._final.held(), self._interim.held()]

    def drop(self, seat: int) -> None:
        self._final.drop(seat)
        self._interim.drop(seat)
        self._awaited = {purpose: goal for purpose, goal in self._awaited.items() if purpose.seat != seat}
        self._expected.pop(seat, None)
        self._next_outlook.pop(seat, None)

    def ready(self, seat: int) -> bool:
        """Whether each goal that has spent its budget has its estimate. Starts those that are lacking."""
        running = self._ledger.passes[seat]
        spent = zip(running.goals, self._ledger.states(seat), strict=True)
        lacking = [g for g, states in spent if states >= running.budget and not g.result and g.floor_estimate is None]
        for goal in lacking:
            if (purpose := _Purpose(seat, goal.size)) not in self._awaited:
                self._awaited[purpose] = goal
                self._start(self._final, purpose, goal)
        return not lacking

    def advance(self, woken: list[int]) -> bool:
        """False if no row had come. Adds to `woken` the seats that waited for an estimate and have it."""
        final, interim = self._final.advance(), self._interim.advance()
        for purpose, estimate in final or ():
            self._awaited.pop(purpose).floor_estimate = estimate
            woken.append(purpose.seat)
        self._expected |= {purpose.seat: estimate for purpose, estimate in interim or ()}
        return final is not None or interim is not None

    def outlooks(self) -> dict[int, Outlook]:
        """By seat. The last open goal, which is the longest list or output, stands for its pass."""
        ledger, outlooks = self._ledger, {}
        for seat, running in ledger.passes.items():
            states, affordable = ledger.expanded[seat], self._interim.rows <= OUTLOOK_SHARE * ledger.total_expanded
            if affordable and states >= self._next_outlook.get(seat, FIRST_OUTLOOK_STATES):
                self._next_outlook[seat] = OUTLOOK_SPACING * states
                self._start(self._interim, _Purpose(seat, None), running.open_goals[-1])
            expected = self._expected.get(seat)
            outlooks[seat] = Outlook(ledger.spent(seat), expected and min(expected, running.stage.task.searches.budget))
        return outlooks

    def _start(self, probes: Probes[_Purpose], purpose: _Purpose, goal: Goal) -> None:
        width = min(max(MIN_WIDTH, int(self._ledger.expanded[purpose.seat]) // STATES_PER_WIDTH), MAX_WIDTH)
        probes.start(purpose, self._ledger.passes[purpose.seat].stage.root, goal.cutoff, goal.lengths.longest, width)
