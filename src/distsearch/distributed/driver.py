"""Starting, resuming and extending a job, which are all one thing: computing what its output lacks."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from pathlib import Path

from distsearch.analysis.annotator import Annotator
from distsearch.analysis.live import Statistics
from distsearch.distributed.backlog import Backlog
from distsearch.distributed.cluster import connect, on_cluster, prepare_for_ray
from distsearch.distributed.messages import WorkerSettings
from distsearch.distributed.metrics import Exporter
from distsearch.distributed.progress import Outcome, Progress
from distsearch.distributed.sandbox import STOP_SIGNALS
from distsearch.distributed.signals import handling
from distsearch.distributed.sizing import Resources, Sizing, size_workers
from distsearch.engines.backend import Backend, Checkpoints
from distsearch.engines.gpu import gpu_problem
from distsearch.records import UserError
from distsearch.runs.compaction import compact
from distsearch.runs.earlier_work import continued_lines, remove_proven_walks
from distsearch.runs.job import Job
from distsearch.runs.lease import Lease
from distsearch.runs.plan import make_task, plan_setup, stream_tasks
from distsearch.runs.reader import Run
from distsearch.runs.revise import Revision
from distsearch.runs.storage import Storage, StorageError

log = logging.getLogger(__name__)


def run_job(job: Job, on_progress: Callable[[Progress], None] | None = None, backend: Backend | None = None) -> Outcome:
    """Run a job to its end, on the Ray cluster at hand or on a private instance.

    SIGINT, SIGTERM and SIGUSR1 stop it early with all finished work stored. `on_progress` is called twice a second.
    """
    if "RAY_ADDRESS" not in os.environ:
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    storage = Storage(job.output)  # a short wait for now: at the start, no answer most likely means a wrong address
    _refuse_temporary_output(storage)
    with ExitStack() as stack:
        exporter = stack.enter_context(Exporter(storage.uri, job.metrics_host, job.metrics_port))
        lease = Lease(storage)
        checker = backend or Checkpoints(job.storage_timeout)
        revision = Revision(job, storage, checker.identify)
        _preflight(revision, checker)
        annotator = Annotator(job, revision, storage, checker.subwords)

        def publish(progress: Progress) -> None:
            exporter.progress = progress
            lease.progress = {
                "workers": progress.workers,
                "states_per_second": progress.states_per_second,
                "seconds_left": progress.seconds_left,
            }
            if on_progress:
                on_progress(progress)

        with lease:
            storage.patience = job.storage_timeout
            revision.commit()
            annotator.store_counts()
            if any(plan.missing for plan in revision.plans):
                stopped = _search(job, revision, storage, lease, backend or Checkpoints(job.storage_timeout), publish)
            else:
                stopped, exporter.progress = False, Progress(statistics=Statistics(Run(storage)).snapshot())
            if not stopped:
                compact(storage)
                run = Run(storage)
                for plan in revision.plans:
                    remove_proven_walks(run, plan)
                annotator.store_links()
            failed = 0 if stopped else _failed_sentences(Run(storage), revision)
        if not stopped:
            exporter.linger()
        return Outcome(output=storage.uri, stopped=stopped, failed=failed, progress=exporter.progress)


def _refuse_temporary_output(storage: Storage) -> None:
    if not storage.remote and "runtime_resources" in Path(storage.uri).parts:
        raise UserError(
            "the output lies in the job's uploaded working directory, which Ray deletes; "
            "give --output s3://bucket/prefix or an absolute folder that all nodes share"
        )


def _preflight(revision: Revision, backend: Backend) -> None:
    for plan in revision.plans:
        if plan.missing and plan.setup.model:
            which = f"setup {plan.name}: " if len(revision.plans) > 1 else ""
            try:
                warnings = backend.preflight(plan.setup, [make_task(plan, line, ()) for line in plan.missing])
            except UserError as error:
                raise UserError(f"{which}{error}") from None
            for warning in warnings:
                log.warning("%s%s", which, warning)


def _search(
    job: Job, revision: Revision, storage: Storage, lease: Lease, backend: Backend, publish: Callable[[Progress], None]
) -> bool:
    """Says whether a signal stopped it."""
    prepare_for_ray()
    from distsearch.distributed.loop import DriverLoop
    from distsearch.distributed.nodes import NodeWatch

    run, local, stop = Run(storage), not on_cluster(), threading.Event()
    backlog = Backlog((plan, stream_tasks(run, plan), continued_lines(run, plan)) for plan in revision.plans)
    # Ray installs a SIGTERM handler of its own as it starts, so ours is set both before and after.
    with (
        _stopping(stop, storage),
        connect(job.tuning.device) as connection,
        _stopping(stop, storage),
        closing(NodeWatch(connection)) as watch,
    ):
        sizing = _size(job, list(watch.live().values()), revision.largest_model_bytes, backlog, local)
        settings = WorkerSettings(
            output=storage.uri,
            storage_timeout=job.storage_timeout,
            worker_timeout=job.worker_timeout,
            lease_id=lease.id,
            backend=backend,
            tuning=sizing.tuning,
            gpu_share=sizing.gpus,
            environment=connection.environment,
        )
        try:
            DriverLoop(settings, sizing, backlog, storage, watch).run(lease, stop, job.placement_timeout, publish)
        except StorageError:
            if not stop.is_set():
                raise
    return stop.is_set()


def _size(job: Job, nodes: list[Resources], model_bytes: int, backlog: Backlog, local: bool) -> Sizing:
    """Chooses the workers, and tells the user."""
    # Workers that the user asked for can share one sentence. Otherwise one worker does better with all the threads.
    useful = max(backlog.total, (job.workers or 0) if backlog.may_split else 0)
    sizing = size_workers(job, nodes, model_bytes, useful, local)
    if local and sizing.gpus and job.tuning.device == "auto" and not job.gpus_per_worker and (problem := gpu_problem()):
        log.warning("this machine's GPU stays unused: %s", problem)
        sizing = size_workers(replace(job, tuning=replace(job.tuning, device="cpu")), nodes, model_bytes, useful, local)
    each = f"{sizing.gpus:g} GPU" if sizing.gpus else f"{sizing.tuning.threads} CPU thread(s)"
    where = f"{sizing.count} worker(s) on this machine" if local else "the cluster's workers"
    log.info("%s sentence(s) to search, by %s, with %s each", f"{backlog.total:,}", where, each)
    return sizing


def _stopping(stop: threading.Event, storage: Storage) -> AbstractContextManager[None]:
    """The first signal asks for an orderly stop. A second Ctrl-C does not wait for it."""

    def handle(number: int) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()
        storage.cancel.set()

    return handling(STOP_SIGNALS, handle)


def _failed_sentences(run: Run, revision: Revision) -> int:
    """Those whose search this job asked for and did not get."""
    index = run.index()
    return sum(len(plan_setup(plan.name, plan.setup, plan.corpus, index).missing) for plan in revision.plans)
