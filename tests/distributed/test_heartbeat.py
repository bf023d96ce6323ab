"""Telling slow work from a hang, by a clock that the test turns. No Ray."""

import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from distsearch.distributed.heartbeat import Heartbeat, Silence


def test_a_suspended_job_is_no_silence():
    clock = SimpleNamespace(now=0)
    silence = Silence(lambda: clock.now)
    clock.now = 2
    assert silence.seconds() == 2
    clock.now += 3600
    assert silence.seconds() == 5


@contextmanager
def stepping(heartbeat, work, cpu_is_life):
    """A thread in one long step. Yields a function that returns once it has called `work` again."""
    asked, done, over = threading.Semaphore(0), threading.Semaphore(0), threading.Event()

    def step():
        with heartbeat.during("searching", 10, cpu_is_life=cpu_is_life):
            while done.release() or (asked.acquire() and not over.is_set()):
                work()

    thread = threading.Thread(target=step)
    thread.start()
    done.acquire()
    yield lambda: asked.release() or done.acquire()
    over.set()
    asked.release()
    thread.join()


def compute():
    end = time.thread_time() + 0.03
    while time.thread_time() < end:
        pass


@pytest.mark.parametrize(
    ("computes", "cpu_is_life", "verdict"),
    [(True, True, None), (False, True, "it hung while searching"), (True, False, "it hung while searching")],
    ids=["a long step", "a deadlock", "a core that waits for a hung GPU"],
)
def test_only_a_step_without_a_sign_of_life_is_a_hang(computes, cpu_is_life, verdict):
    clock = SimpleNamespace(now=0)
    heartbeat, verdicts = Heartbeat(lambda: clock.now), []
    with stepping(heartbeat, compute, cpu_is_life) as work_once:
        for clock.now in range(2, 32, 2):
            # This thread's own work must not pass for the other's.
            (work_once if computes else compute)()
            verdicts.append(heartbeat.hang())
    assert verdicts[:5] == [None] * 5 and verdicts[-1] == verdict
    assert heartbeat.hang() is None
