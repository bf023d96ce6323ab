"""The time that a run has left."""

from collections.abc import Sequence

from distsearch.records.saved_walk import Outlook

# Costs are heavy-tailed and easy sentences finish first, so the mean cost means something only once this many have
# finished or have an estimate, and they are this many times those that are under way without one.
_LEAST_JUDGED, _JUDGED_PER_UNJUDGED = 30, 3
_OVERRUN = 0.1  # a search that has outlived its estimate is given this share of its states more


def seconds_left(
    finished: int, held: int, unfinished: int, outlooks: Sequence[Outlook], rows: int, rows_per_second: float
) -> float | None:
    """A sentence with an estimate costs what that says, and any other the mean. None until that means something.

    `held` of the unfinished sentences are with workers, and `rows` is the work so far on those and the finished ones.
    """
    left = [max(each.expected - each.spent, _OVERRUN * each.spent) for each in outlooks if each.expected]
    others, judged = max(0, unfinished - len(left)), finished + len(left)
    is_too_early = judged < max(_LEAST_JUDGED, _JUDGED_PER_UNJUDGED * min(others, held - len(left)))
    if not rows_per_second or (others and is_too_early):
        return None
    return (sum(left) + others * (rows + sum(left)) / max(1, judged)) / rows_per_second
