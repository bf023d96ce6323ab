"""The Prometheus endpoint. It lives in the driver, and turns the latest progress into series at each scrape."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from queue import Empty, SimpleQueue
from typing import Self

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from distsearch.analysis.live import STATE_BUCKETS, STATUSES, Snapshot
from distsearch.distributed.progress import Progress
from distsearch.records import UserError

LINGER_SECONDS = 15.0


class Exporter:
    """Listens only if it has a port."""

    def __init__(self, run: str, host: str, port: int | None) -> None:
        self.progress = Progress()
        self._run = run
        self._last_scrapes: SimpleQueue[threading.Thread] | None = None  # once the figures are final
        self._server = None
        if port is not None:
            registry = CollectorRegistry()
            registry.register(self)
            try:
                self._server, _ = start_http_server(port, host, registry)
            except OSError as error:
                raise UserError(
                    f"cannot serve metrics on {host}:{port}: {error.strerror}; change --metrics-port or --metrics-host"
                ) from None

    def collect(self) -> Iterable[Metric]:
        last_scrapes, progress = self._last_scrapes, self.progress
        info = _gauge("run_info", "The output that this driver writes.", ["output"], [((self._run,), 1)])
        metrics = [info, *_driver_series(progress), *_stored_series(progress.statistics)]
        if last_scrapes is not None:
            last_scrapes.put(threading.current_thread())
        return metrics

    def linger(self) -> None:
        """Wait for one more scrape, so that Prometheus ends on the final figures."""
        if self._server:
            self._last_scrapes = SimpleQueue()
            with suppress(Empty):
                # Each scrape has a thread, which ends once its answer is sent. An earlier exit would cut that off.
                self._last_scrapes.get(timeout=LINGER_SECONDS).join(LINGER_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()


def _gauge(name: str, text: str, labels: list[str], rows: Iterable[tuple[tuple[object, ...], float | None]]) -> Metric:
    gauge = GaugeMetricFamily(f"distsearch_{name}", text, labels=labels)
    for values, value in rows:
        if value is not None:
            gauge.add_metric([str(label) for label in values], value)
    return gauge


def _driver_series(progress: Progress) -> Iterator[Metric]:
    work = progress.work
    for name, text, count in (
        ("states", "Prefixes put through the decoder, unfinished sentences included.", work.rows),
        ("batch_rows", "Rows that the batches could have held. States over this is the batch fill.", work.offered_rows),
        ("retries", "Sentences requeued after their worker died.", progress.retries),
        ("worker_deaths", "Workers that died, or were given up as hung.", progress.worker_deaths),
        ("reducer_restarts", "Times that the reducer was rebuilt from the store.", progress.reducer_restarts),
        ("storage_errors", "Storage operations that failed, each try counted.", progress.storage_errors),
    ):
        yield CounterMetricFamily(f"distsearch_{name}", text, count)
    for name, text, level in (
        ("workers", "Live workers.", progress.workers),
        ("sentences_remaining", "Sentences that still lack a record.", progress.sentences - progress.finished),
        ("pool_slots", "Key/value slots of all workers.", work.slots),
        ("pool_slots_used", "Key/value slots in use.", work.slots_used),
    ):
        yield GaugeMetricFamily(f"distsearch_{name}", text, level)


def _stored_series(snapshot: Snapshot) -> Iterator[Metric]:
    setups = snapshot.setups.items()
    keys = [(name, status) for name in snapshot.setups for status in STATUSES]
    by_status = ((key, snapshot.sentences.get(key, 0)) for key in keys)
    yield _gauge("sentences", "Stored sentences, by the worst status of their records.", ["setup", "status"], by_status)
    rates = (
        ((name, beam.beam, bound), rate)
        for name, setup in setups
        for beam in setup.search_errors
        for bound, rate in (("low", beam.low), ("high", beam.high))
    )
    yield _gauge("search_error_ratio", "Share of sentences where a beam erred.", ["setup", "beam", "bound"], rates)
    labels = ["setup", "search", "size"]
    lists = {(name, found.search, found.size): found for name, setup in setups for found in setup.lists}
    yield _gauge("mass", "Mean probability mass of a list.", labels, ((k, v.mean_mass) for k, v in lists.items()))
    states = HistogramMetricFamily("distsearch_sentence_states", "States that one sentence took.", labels=labels)
    for key, found in lists.items():
        counts = accumulate(snapshot.state_buckets.get((*key, at), 0) for at in range(len(STATE_BUCKETS) + 1))
        buckets = list(zip([*(str(float(edge)) for edge in STATE_BUCKETS), "+Inf"], counts, strict=True))
        states.add_metric([str(label) for label in key], buckets, found.states)
    yield states
