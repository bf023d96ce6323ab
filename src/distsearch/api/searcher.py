"""Searching sentences in this process."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from distsearch.api.arguments import given_options
from distsearch.api.watching import run_watched
from distsearch.records import Decoding, Record, Searches, Task, Tuning, UserError
from distsearch.records.display import describe, html_table, quoted
from distsearch.records.fields import REFERENCE, require_names_used
from distsearch.records.options import declared
from distsearch.records.settings import refuse_unread

if TYPE_CHECKING:
    from distsearch.search.engine import Engine
    from distsearch.search.protocol import Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SentenceResult:
    """One sentence's records, by size. References are numbered from 1."""

    source: str
    exact: dict[int, Record] = field(default_factory=dict)
    beam: dict[int, Record] = field(default_factory=dict)
    length: dict[int, Record] = field(default_factory=dict)
    reference: dict[int, Record] = field(default_factory=dict)
    draws: dict[int, Record] = field(default_factory=dict)
    mbr: dict[int, Record] = field(default_factory=dict)
    probability: dict[int, Record] = field(default_factory=dict)
    event: dict[int, Record] = field(default_factory=dict)

    @property
    def records(self) -> list[Record]:
        """Of every kind, in the order of an export."""
        found = (record for kind in vars(self).values() if isinstance(kind, dict) for record in kind.values())
        return sorted(found, key=lambda record: record.key)

    def __repr__(self) -> str:
        return "\n  ".join([f"<SentenceResult {quoted(self.source)}", *map(describe, self.records)]) + ">"

    def _repr_html_(self) -> str:
        return html_table(self.records)


class _Results(list[SentenceResult]):
    def _repr_html_(self) -> str:
        return html_table([record for result in self for record in result.records])


def _cells(name: str, given: Iterable[Any], count: int, *, may_be_texts: bool = False) -> list[Any]:
    """One tuple of texts for each sentence, or a text where that may be."""
    is_column = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    cells = (
        [cell if isinstance(cell, str) or not isinstance(cell, Iterable) else tuple(cell) for cell in given]
        if is_column
        else []
    )

    def fits(cell: Any) -> bool:
        return (
            all(isinstance(text, str) for text in cell)
            if isinstance(cell, tuple)
            else may_be_texts and isinstance(cell, str)
        )

    if not is_column or len(cells) != count or not all(map(fits, cells)):
        each = (
            "one text or list of texts"
            if may_be_texts
            else f"one list of {'outputs' if name == 'references' else 'texts'}"
        )
        raise UserError(f"{name} must hold {each} for each of the {count} sentences")
    return cells


class Searcher:
    """A model with its prompt and length rules. Get one from `load_model` or `wrap_model`."""

    def __init__(
        self, use_model: "Callable[[], AbstractContextManager[Model]]", decoding: Decoding, tuning: Tuning
    ) -> None:
        self._use_model = use_model
        self._decoding = decoding
        self._tuning = tuning
        self._asked: set[str] = set()  # kinds of search, in all calls so far
        self._idle: tuple[Model, Engine] | None = None
        with use_model():  # so that bad settings are refused now
            pass

    def search(
        self,
        sentences: Iterable[str],
        *,
        exact: int | Iterable[int] = (),
        beams: int | Iterable[int] = (),
        lengths: int | Iterable[int] = (),
        references: Sequence[Sequence[str]] | None = None,
        fields: Mapping[str, Sequence[str | Sequence[str]]] | None = None,
        choices: Sequence[Sequence[str]] | None = None,
        terms: Sequence[Sequence[str]] | None = None,
        budget: int = Searches.budget,
        **options: Any,
    ) -> list[SentenceResult]:
        """Run the named searches, or with none the exact mode, on all sentences at once. Results keep their order.

        `references` holds, for each sentence, the outputs whose logprob is wanted. They are also what {reference}
        stands for. Each field, `choices` and `terms` have one entry for each sentence too. `options` are the other job
        keys that choose searches.
        """
        if isinstance(sentences, str):
            raise UserError("search takes a list of sentences: for one, pass [sentence]")
        sources = list(sentences)
        named = {"exact": exact, "beams": beams, "lengths": lengths, "budget": budget}
        searches = given_options(named | options, Searches).build(Searches).with_event_of(self._decoding)
        is_field = REFERENCE in self._decoding.field_names
        if is_field and references is None:
            raise UserError(f"{self._decoding.use_of_references}; pass references, one list for each sentence")
        if (references is None or is_field) and not searches.wanted():
            searches = replace(searches, exact=(1,))
        require_names_used(fields or (), self._decoding.field_names)
        count = len(sources)
        own = {
            name: _cells(f"the field {name}", cells, count, may_be_texts=True) for name, cells in (fields or {}).items()
        }
        references = [()] * count if references is None else _cells("references", references, count)
        lists = {
            name: _cells(name, cells, count)
            for name, cells in (("choices", choices), ("terms", terms))
            if cells is not None
        }
        tasks = [
            Task(
                line=index + 1,
                source=source,
                searches=searches,
                references=tuple(enumerate(references[index], 1)),
                fields={
                    name: cells[index] for name, cells in (own | {REFERENCE: references} if is_field else own).items()
                },
                choices=lists["choices"][index] if "choices" in lists else None,
                terms=lists["terms"][index] if "terms" in lists else None,
            )
            for index, source in enumerate(sources)
        ]
        for task in tasks[:1]:
            task.require_one_constraint(self._decoding)
        self._require_options_read(tasks)
        results = _Results(map(SentenceResult, sources))
        for record in sorted(self._run(tasks), key=lambda record: record.key):
            getattr(results[record.line - 1], record.search)[record.size] = record
        return results

    def _require_options_read(self, tasks: list[Task]) -> None:
        """As in a run, an earlier call's searches count. And a later call may want an option that changes no number."""
        asked = self._asked | {search for task in tasks for search, _ in task.wanted}
        if tasks:
            refuse_unread(name for name in self._decoding.unread(asked) if not declared(Decoding)[name].ends_search)
        self._asked = asked

    def _run(self, tasks: list[Task]) -> list[Record]:
        from distsearch.engines.assembly import assemble

        with self._use_model() as model:
            for warning in model.codec.warnings([task.source for task in tasks]):
                log.warning("%s", warning)
            # An engine that is interrupted in mid-step is never used again.
            engine = self._idle[1] if self._idle and self._idle[0] is model else None
            self._idle = None
            engine = engine or assemble(model, self._decoding, self._tuning)
            for warning in engine.warnings(tasks):
                log.warning("%s", warning)
            records = run_watched(engine, tasks)
            self._idle = model, engine
            return records
