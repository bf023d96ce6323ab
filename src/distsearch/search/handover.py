"""An engine's side of `records.frontier.Handover`: it finds a line's sentence, and asks the exact searches."""

from collections.abc import Callable, Iterable, Sequence

from distsearch.records.frontier import Cut, Frontier, Outlook, Output, Piece, ResumableTask
from distsearch.search.exact import ExactSearches
from distsearch.search.sentence import RunningTask


class EngineHandover:
    def __init__(self, exact: ExactSearches, sentences: dict[int, RunningTask], drop: Callable[[int], None]) -> None:
        """`sentences` holds the resumable ones by line, seated or not."""
        self._exact, self._sentences = exact, sentences
        self.drop = drop
        self.ended: list[tuple[int, Frontier | Cut]] = []

    def _seat(self, line: int) -> int | None:
        """If it is in an exact search."""
        sentence = self._sentences.get(line)
        return sentence.seat if sentence and sentence.seat in self._exact.passes else None

    def take_ended(self) -> list[tuple[int, Frontier | Cut]]:
        ended, self.ended = self.ended, []
        return ended

    def expanded(self, line: int) -> int:
        return 0 if (seat := self._seat(line)) is None else len(self._exact.passes[seat].state_logprobs)

    def frontiers(self, line: int) -> list[Frontier]:
        return [] if (seat := self._seat(line)) is None else [self._exact.frontier(seat)]

    def cut(self, line: int, pieces: int) -> Cut | None:
        if (seat := self._seat(line)) is not None:
            return None if self._sentences[line].stages else self._exact.cut(seat, pieces)
        task = self._sentences[line].task if line in self._sentences else None
        if isinstance(task, ResumableTask) and task.allowance is not None and not pieces:  # it has not begun
            return Cut(task.frontiers[0].blank(), 0, (), Piece(task.frontiers[0], task.allowance))
        return None

    def movable(self, line: int) -> bool:
        return line in self._sentences and (self._sentences[line].seat < 0 or self._seat(line) is not None)

    def outputs(self, line: int) -> Sequence[Output]:
        return () if (seat := self._seat(line)) is None else self._exact.passes[seat].outputs()

    def offer(self, line: int, outputs: Iterable[Output]) -> None:
        if (seat := self._seat(line)) is not None:
            self._exact.offer(seat, outputs)

    def outlooks(self) -> dict[int, Outlook]:
        return {self._exact.passes[seat].stage.task.line: outlook for seat, outlook in self._exact.outlooks().items()}
