"""An engine's side of `records.frontier.Handover`: it finds a line's sentence, and asks the method that runs it."""

from collections.abc import Callable, Iterable, Sequence

from distsearch.records.frontier import Cut, Frontier, Outlook, Output, Piece, ResumableTask
from distsearch.search.base import Resumable
from distsearch.search.sentence import RunningTask


class EngineHandover:
    def __init__(
        self, methods: Sequence[Resumable], sentences: dict[int, RunningTask], drop: Callable[[int], None]
    ) -> None:
        """`sentences` holds the resumable ones by line, seated or not."""
        self._methods, self._sentences = methods, sentences
        self.drop = drop
        self.ended: list[tuple[int, Frontier | Cut]] = []

    def _running(self, line: int) -> list[tuple[Resumable, int]]:
        """Its method and seat, if it is in a search that has a frontier."""
        seat = self._sentences[line].seat if line in self._sentences else -1
        return [(method, seat) for method in self._methods if method.runs(seat)]

    def take_ended(self) -> list[tuple[int, Frontier | Cut]]:
        ended, self.ended = self.ended, []
        return ended

    def expanded(self, line: int) -> int:
        return sum(method.expanded(seat) for method, seat in self._running(line))

    def frontiers(self, line: int) -> list[Frontier]:
        return [method.frontier(seat) for method, seat in self._running(line)]

    def cut(self, line: int, pieces: int) -> Cut | None:
        for method, seat in self._running(line):
            return None if self._sentences[line].stages else method.cut(seat, pieces)
        task = self._sentences[line].task if line in self._sentences else None
        if isinstance(task, ResumableTask) and task.allowance is not None and not pieces:  # it has not begun
            return Cut(task.frontiers[0].blank(), 0, (), Piece(task.frontiers[0], task.allowance))
        return None

    def movable(self, line: int) -> bool:
        return line in self._sentences and (self._sentences[line].seat < 0 or bool(self._running(line)))

    def outputs(self, line: int) -> Sequence[Output]:
        return [output for method, seat in self._running(line) for output in method.outputs(seat)]

    def offer(self, line: int, outputs: Iterable[Output]) -> None:
        for method, seat in self._running(line):
            method.offer(seat, outputs)

    def outlooks(self) -> dict[int, Outlook]:
        by_seat = {seat: outlook for method in self._methods for seat, outlook in method.outlooks().items()}
        return {line: by_seat[sentence.seat] for line, sentence in self._sentences.items() if sentence.seat in by_seat}
