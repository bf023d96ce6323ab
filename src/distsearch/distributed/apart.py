"""A run's driver in a process of its own, since a private Ray instance changes its process for good.

The driver sends its log messages and its progress, and last its outcome or its error.
"""

import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from types import SimpleNamespace

from distsearch.distributed.driver import run_job
from distsearch.distributed.progress import Outcome, Progress
from distsearch.distributed.sandbox import STOP_SIGNALS
from distsearch.distributed.signals import handling
from distsearch.records import UserError
from distsearch.records.memory import collect_garbage_less_often
from distsearch.runs.job import Job


def run_apart(job: Job, on_progress: Callable[[Progress], None]) -> Outcome:
    """As `driver.run_job`."""
    ours, theirs = multiprocessing.Pipe()
    # In a session of its own, the driver gets a terminal's Ctrl-C only once: from us.
    driver = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        pass_fds=[theirs.fileno()],
        start_new_session=True,
    )
    theirs.close()
    with handling(STOP_SIGNALS, driver.send_signal), driver, ours, suppress(EOFError, ConnectionError):
        ours.send(job)
        while not isinstance(message := ours.recv(), Outcome):
            if isinstance(message, BaseException):
                raise message
            if isinstance(message, Progress):
                on_progress(message)
            elif (log := logging.getLogger(message.name)).isEnabledFor(message.levelno):
                log.handle(message)
        return message
    if -driver.returncode in STOP_SIGNALS:
        raise KeyboardInterrupt
    raise RuntimeError(f"the run's driver ended with status {driver.returncode}; run the job again to resume")


def _drive(caller: Connection) -> None:
    sending = threading.Lock()

    def send(message: object) -> None:
        with sending, suppress(OSError):
            caller.send(message)

    def stop_without_caller() -> None:
        caller.poll(None)  # after the job, nothing comes but the pipe's end
        os.kill(os.getpid(), signal.SIGTERM)

    collect_garbage_less_often()
    job = caller.recv()
    threading.Thread(target=stop_without_caller, daemon=True).start()
    log = logging.getLogger("distsearch")
    log.handlers, log.propagate = [QueueHandler(SimpleNamespace(put_nowait=send))], False
    log.setLevel(logging.INFO)
    result: Outcome | BaseException
    try:
        result = run_job(job, send)
    except (UserError, KeyboardInterrupt) as error:
        result = error
    except Exception:  # not every error can be pickled
        result = RuntimeError(f"the run's driver failed:\n{traceback.format_exc()}")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the caller hangs up now, which must not cut the clean-up short
    send(result)


if __name__ == "__main__":
    _drive(Connection(int(sys.argv[1])))
