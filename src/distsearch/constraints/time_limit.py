"""Running a checker under a time limit. `re` can backtrack for years, and only a signal can stop it.

Python delivers signals to the main thread alone. So any other thread hands the call to a process of its own.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from distsearch.records.errors import ConstraintFailure, first_line

SECONDS = 5.0  # of processor time, for one text

_own = threading.local()


def verdicts_of(accepts: Callable[[str], bool], texts: Sequence[str]) -> list[bool]:
    """`accepts` must be picklable. Raises ConstraintFailure."""
    if threading.current_thread() is threading.main_thread():
        return _verdicts_here(accepts, texts, SECONDS)
    helper = vars(_own).pop("helper", None) or _Helper()  # one that is interrupted in mid-answer is not used again
    answer = helper.ask(accepts, texts, SECONDS)
    _own.helper = helper
    if isinstance(answer, ConstraintFailure):
        raise answer
    return list(answer)


def _verdicts_here(accepts: Callable[[str], bool], texts: Sequence[str], seconds: float) -> list[bool]:
    verdicts: list[bool] = []

    def give_up(*_: object) -> None:
        raise ConstraintFailure(
            f"checking the output {texts[len(verdicts)][:40]!r} against the constraint took over {seconds:g} seconds; "
            "look for a repeat within a repeat, such as (a+)+"
        )

    before = signal.signal(signal.SIGVTALRM, give_up)
    try:
        for text in texts:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            verdicts.append(accepts(text))
    except ConstraintFailure:
        raise
    except Exception as error:  # the line fails, and the others go on
        raise ConstraintFailure(f"the constraint's checker failed: {first_line(error)}") from error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    return verdicts


class _Helper:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def __del__(self) -> None:
        with self._process:
            self._process.kill()

    def ask(self, *question: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(question, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError):
            raise ConstraintFailure("the process that checks outputs against the constraint has died") from None


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends with its parent
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        answer: list[bool] | ConstraintFailure
        try:
            answer = _verdicts_here(*pickle.load(sys.stdin.buffer))
        except ConstraintFailure as failure:
            answer = failure
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
