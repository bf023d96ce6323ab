"""Finding work for idle workers once the queue is empty: whom to ask for it, and for what."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from distsearch.distributed.backlog import PROVABLE, Backlog
from distsearch.distributed.units import Worker

# Costs are heavy-tailed, so work that has lasted this long will probably last as long again.
SECONDS_BEFORE_SHARING = 0.5
SECONDS_BEFORE_NEW_WORKERS = 5.0


class Request(NamedTuple):
    """For so many sentences, or with a `ticket` for so many pieces of that unit's search."""

    worker: Worker
    units: int
    ticket: int | None = None
    keep: int = 1  # units that it must not release; the driver may still count some that it has finished


def _spare(backlog: Backlog, worker: Worker) -> int:
    """Half of its sentences, or a part of its only one if that has an exact search to do."""
    only = backlog.table.oldest(worker)
    return backlog.table.count(worker) // 2 or int(bool(only and any(search in PROVABLE for search, _ in only.wanted)))


def available(backlog: Backlog, workers: Sequence[Worker], held_for: float = 0) -> Counter[str]:
    """By setup, the units that an idle worker could have: those queued, or else those that others could spare."""
    if counts := backlog.queued:
        return counts
    for worker in workers:
        if worker.setup and backlog.clock() - worker.changed_at >= held_for:
            counts[worker.setup] += _spare(backlog, worker)
    return +counts


def requests(backlog: Backlog, workers: Sequence[Worker]) -> list[Request]:
    """Each worker has one request at a time, and answers it even if it has nothing to give."""
    asked = []
    unserved = Counter(worker.setup for worker in workers if worker.ready and backlog.idle(worker))
    for worker in workers:
        unserved[worker.setup] -= worker.promised
        if not worker.promised and (unit := backlog.table.oldest(worker)) and unit.split and unit.split.abandoned:
            asked.append(Request(worker, 1, keep=0))
            worker.promised = 1
    for setup, lacking in (unserved - Counter[str | None](backlog.queued)).items():
        since = backlog.clock() - SECONDS_BEFORE_SHARING
        busy = [
            worker for worker in workers if worker.setup == setup and not worker.promised and worker.changed_at <= since
        ]
        # Whole sentences move first, since they need no merging. Then the search that has run longest is cut.
        busy = [worker for worker in busy if _spare(backlog, worker)]
        busy.sort(key=lambda worker: (-backlog.table.count(worker), worker.changed_at))
        for place, worker in enumerate(busy[:lacking]):
            if lacking > 0:
                asked.append(request := _request(backlog, worker, share=-(-lacking // (len(busy) - place))))
                worker.promised = request.units
                lacking -= request.units
    return asked


def _request(backlog: Backlog, worker: Worker, share: int) -> Request:
    """`share` is the number of idle workers that this one should supply."""
    units = backlog.table.at(worker)
    if len(units) > 1:
        return Request(worker, len(units) * share // (share + 1))
    kinds = {search for search, _ in units[0].wanted}
    if len(kinds) > 1 and all(kind in PROVABLE for kind in kinds):
        return Request(worker, 1, keep=0)  # it comes back as one unit for each kind
    return Request(worker, share, units[0].ticket)
