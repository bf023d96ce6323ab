"""The time that a run has left."""

from collections.abc import Sequence

from distsearch.records.frontier import Outlook

_SENTENCES_FOR_A_PACE = 5
_OVERRUN = 0.1  # a search that has outlived its estimate is given this share of its states more


class Forecast:
    """Sentences in a long exact search are judged by their states, and all others by the pace so far.

    The pace alone would be most wrong at the end, when only hard sentences remain.
    """

    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None  # (time, sentences unfinished)

    def seconds_left(
        self, now: float, finished: int, unfinished: int, outlooks: Sequence[Outlook] = (), states_per_second: float = 0
    ) -> float | None:
        pace = self._seconds_a_sentence(now, finished, unfinished)
        left = [max(each.expected - each.spent, _OVERRUN * each.spent) for each in outlooks if each.expected]
        if not left or not states_per_second:
            return None if pace is None else pace * unfinished
        others = max(0, unfinished - len(left))
        if pace is None:  # until there is a pace, the others count as much as those that have an estimate
            return sum(left) / states_per_second * (1 + others / len(left))
        return sum(left) / states_per_second + pace * others

    def _seconds_a_sentence(self, now: float, finished: int, unfinished: int) -> float | None:
        """Workers begin dozens of sentences together, so the wait for the first says little about the rest."""
        if not finished:
            return None
        then, unfinished_then = self._first = self._first or (now, unfinished)
        since = unfinished_then - unfinished
        return (now - then) / since if since >= _SENTENCES_FOR_A_PACE else None
