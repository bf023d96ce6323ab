"""Telling slow work from a hang."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

SLOW_START = 5  # times the usual patience, for a process that is importing or loading from a slow disk
_LONGEST_LOOK_AWAY = 3.0  # seconds; every watcher looks more often than this


class Silence:
    """Seconds without a sign of life. Time when the watcher itself was stopped, as in a suspended job, is left out."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.end()

    def end(self) -> None:
        self._seconds, self._looked = 0.0, self._clock()

    def seconds(self) -> float:
        now = self._clock()
        self._seconds += min(now - self._looked, _LONGEST_LOOK_AWAY)
        self._looked = now
        return self._seconds


@dataclass
class _Activity:
    name: str
    patience: float
    thread: int | None  # whose use of the CPU is a sign of life
    silence: Silence
    cpu_seconds: float = 0


class Heartbeat:
    """One thread says what it is doing, and another asks every few seconds whether that has hung."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._activity: _Activity | None = None

    @contextmanager
    def during(self, name: str, patience: float, *, cpu_is_life: bool = True) -> Iterator[None]:
        """With `cpu_is_life`, the block may take any time, as long as it never rests for `patience` seconds."""
        thread = threading.get_native_id() if cpu_is_life else None
        self._activity = _Activity(name, patience, thread, Silence(self._clock))
        try:
            yield
        finally:
            self._activity = None

    def hang(self) -> str | None:
        if (activity := self._activity) is None or activity.silence.seconds() < 1:  # short steps need no closer look
            return None
        if activity.thread and (used := _cpu_seconds(activity.thread)) != activity.cpu_seconds:
            activity.cpu_seconds = used
            activity.silence.end()
        return f"it hung while {activity.name}" if activity.silence.seconds() > activity.patience else None


def _cpu_seconds(thread: int) -> float:
    with suppress(psutil.Error, StopIteration):
        return float(next(one.user_time + one.system_time for one in psutil.Process().threads() if one.id == thread))
    return time.process_time()  # macOS numbers threads in another way
