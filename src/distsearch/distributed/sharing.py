"""Finding work for idle workers once the queue is empty: whom to ask for it, and for what."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from distsearch.distributed.backlog import PROVABLE, Backlog
from distsearch.distributed.units import Hand

# Costs are heavy-tailed, so work that has lasted this long will probably last as long again.
SECONDS_BEFORE_SHARING = 0.5
SECONDS_BEFORE_NEW_WORKERS = 5.0


class Request(NamedTuple):
    """For so many sentences, or with a `ticket` for so many pieces of that unit's search."""

    hand: Hand
    units: int
    ticket: int | None = None
    keep: int = 1  # units that it must not release; the driver may still count some that it has finished


def _spare(backlog: Backlog, hand: Hand) -> int:
    """Half of its sentences, or a part of its only one if that has an exact search to do."""
    only = backlog.table.oldest(hand)
    return backlog.table.count(hand) // 2 or int(bool(only and any(search in PROVABLE for search, _ in only.wanted)))


def available(backlog: Backlog, hands: Sequence[Hand], held_for: float = 0) -> Counter[str]:
    """By setup, the units that an idle worker could have: those queued, or else those that others could spare."""
    if counts := backlog.queued:
        return counts
    for hand in hands:
        if hand.setup and backlog.clock() - hand.changed_at >= held_for:
            counts[hand.setup] += _spare(backlog, hand)
    return +counts


def requests(backlog: Backlog, hands: Sequence[Hand]) -> list[Request]:
    """Each worker has one request at a time, and answers it even if it has nothing to give."""
    asked = []
    unserved = Counter(hand.setup for hand in hands if hand.ready and backlog.idle(hand))
    for hand in hands:
        unserved[hand.setup] -= hand.promised
        if not hand.promised and (unit := backlog.table.oldest(hand)) and unit.split and unit.split.abandoned:
            asked.append(Request(hand, 1, keep=0))
            hand.promised = 1
    for setup, lacking in (unserved - Counter[str | None](backlog.queued)).items():
        since = backlog.clock() - SECONDS_BEFORE_SHARING
        busy = [hand for hand in hands if hand.setup == setup and not hand.promised and hand.changed_at <= since]
        # Whole sentences move first, since they need no merging. Then the search that has run longest is cut.
        busy = [hand for hand in busy if _spare(backlog, hand)]
        busy.sort(key=lambda hand: (-backlog.table.count(hand), hand.changed_at))
        for place, hand in enumerate(busy[:lacking]):
            if lacking > 0:
                asked.append(request := _request(backlog, hand, share=-(-lacking // (len(busy) - place))))
                hand.promised = request.units
                lacking -= request.units
    return asked


def _request(backlog: Backlog, hand: Hand, share: int) -> Request:
    """`share` is the number of idle workers that this one should supply."""
    units = backlog.table.at(hand)
    if len(units) > 1:
        return Request(hand, len(units) * share // (share + 1))
    kinds = {search for search, _ in units[0].wanted}
    if len(kinds) > 1 and all(kind in PROVABLE for kind in kinds):
        return Request(hand, 1, keep=0)  # it comes back as one unit for each kind
    return Request(hand, share, units[0].ticket)
