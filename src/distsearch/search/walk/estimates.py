"""When the floors of running walks are estimated: when an objective asks, and for the time left."""

from distsearch.records.saved_walk import Outlook
from distsearch.search.objectives.base import Goal
from distsearch.search.tree.fetcher import Fetcher
from distsearch.search.walk.ledger import Ledger
from distsearch.search.walk.probe import Probes

# Prefixes kept at each depth. A long walk can afford a closer estimate.
MIN_WIDTH, MAX_WIDTH, STATES_PER_WIDTH = 8, 64, 2_000
# An outlook is renewed when a walk's states have grown by this factor, while estimates cost this share of states.
OUTLOOK_SPACING = 4
OUTLOOK_SHARE = 0.03
FIRST_OUTLOOK_STATES = 1_000


class Estimates:
    def __init__(self, ledger: Ledger, fetcher: Fetcher) -> None:
        self._ledger = ledger
        self.probes = Probes[tuple[int, Goal | None]](fetcher)  # by seat, and the goal that waits for it, if any

    def ask(self, seat: int, goal: Goal, cutoff: float) -> None:
        self._ledger.waits[seat] += 1
        self._start(seat, goal, cutoff, goal.longest)

    def advance(self, woken: set[int]) -> bool:
        """False if no row had come. Adds to `woken` the seats that waited for an estimate and have it."""
        ended = self.probes.advance()
        for (seat, goal), estimate in ended or ():
            if goal is None:
                walk = self._ledger.walks[seat]
                walk.expected = min(estimate, walk.objective.stage.task.searches.budget)
            else:
                goal.floor_estimate = estimate
                self._ledger.waits[seat] -= 1
                woken.add(seat)
        return ended is not None

    def outlook(self, seat: int) -> Outlook:
        """The last open goal, which is the longest list or output, stands for its walk. A sum has no cutoff."""
        ledger, walk, states = self._ledger, self._ledger.walks[seat], int(self._ledger.expanded[seat])
        is_due = states >= max(walk.next_outlook, FIRST_OUTLOOK_STATES) and not walk.objective.adds_up
        if is_due and self.probes.rows <= OUTLOOK_SHARE * ledger.total_expanded:
            walk.next_outlook, goal = OUTLOOK_SPACING * states, walk.objective.open_goals[-1]
            self._start(seat, None, goal.cutoff, goal.longest)
        return Outlook(ledger.spent(seat), walk.expected)

    def _start(self, seat: int, goal: Goal | None, cutoff: float, longest: int) -> None:
        width = min(max(MIN_WIDTH, int(self._ledger.expanded[seat]) // STATES_PER_WIDTH), MAX_WIDTH)
        self.probes.start((seat, goal), self._ledger.walks[seat].objective.stage.root, cutoff, longest, width)
