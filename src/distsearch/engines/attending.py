"""Wraps the search engine, and adds an attention record when the beam that it is for has finished."""

from collections.abc import Callable
from dataclasses import replace

from distsearch.records import Attention, Counters, Hypothesis, Record, Task
from distsearch.records.fields import Fields
from distsearch.records.kinds import ATTENTION, BEAM
from distsearch.records.saved_walk import Handover
from distsearch.search.engine import Engine


class AttendingEngine:
    def __init__(self, engine: Engine, attend: Callable[[str, Hypothesis, Fields], Attention | None]) -> None:
        self._engine, self._attend = engine, attend
        # The keys of beams that are run for their attention, and whether the task asked for the beam's record too.
        self._waiting: dict[tuple[str, int, str, int], bool] = {}
        self._fields: dict[tuple[str, int, str, int], Fields] = {}  # by the same keys

    @property
    def room(self) -> int:
        return self._engine.room

    @property
    def busy(self) -> bool:
        return self._engine.busy

    @property
    def counters(self) -> Counters:
        return self._engine.counters

    @property
    def handover(self) -> Handover:
        return self._engine.handover

    def add(self, task: Task) -> None:
        if size := task.attention:
            beams = task.searches.beams
            self._waiting[task.setup, task.line, BEAM, size] = size in beams
            self._fields[task.setup, task.line, BEAM, size] = task.fields
            task = replace(task, attention=None, searches=replace(task.searches, beams=(*beams, size)))
        self._engine.add(task)

    def step(self) -> list[Record]:
        records = []
        for record in self._engine.step():
            if record.key in self._waiting:
                records.append(self._attention(record))
            if self._waiting.pop(record.key, True):
                records.append(record)
        return records

    def _attention(self, beam: Record) -> Record:
        record = Record(beam.setup, beam.line, beam.source, ATTENTION, beam.size, beam.status, beam.reason)
        fields = self._fields.pop(beam.key)
        if not beam.hypotheses:
            return record
        if attention := self._attend(beam.source, beam.hypotheses[0], fields):
            return replace(record, hypotheses=beam.hypotheses[:1], attention=attention)
        return replace(record, status="failed", reason="the attention weights are not finite")
