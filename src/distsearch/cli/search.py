"""`distsearch search`: a few sentences in this process, with nothing stored."""

import atexit
import gc
import logging
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from distsearch.cli.flags import declared_flag, with_flags
from distsearch.corpus import Corpus, Selection, read_corpus
from distsearch.corpus.cells import read_line_files
from distsearch.corpus.document import Stream
from distsearch.records import Decoding, Record, Task, Tuning, UserError, fields
from distsearch.records.kinds import REFERENCE
from distsearch.records.settings import refuse_unread
from distsearch.runs.line_values import line_values
from distsearch.runs.options import SEARCH_OPTIONS, GivenOptions


@with_flags(SEARCH_OPTIONS)
def command(
    model: Annotated[list[str], declared_flag("model")],
    sentence: Annotated[str | None, typer.Argument(metavar="[SENTENCE]", help="Or give --source.")] = None,
    source: Annotated[str | None, declared_flag("source")] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="For --reference-logprobs, --event-near, or {reference} as a field."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print records as JSON Lines, as `export` does.")] = False,
    *,
    options: GivenOptions,
) -> None:
    """Show a sentence's exact list beside the beams' lists. One process, no Ray."""
    decoding, tuning = options.build(Decoding), options.build(Tuning)
    tasks = _tasks(sentence, source, reference or [], decoding, options)

    from distsearch.runs.checkpoints import fetch_model
    from distsearch.runs.clips import Clips, folder_of

    folders = [fetch_model(name).folder for name in model]

    with _without_collecting_garbage():
        from distsearch.cli.comparison import print_comparison
        from distsearch.engines.assembly import LoadedModel

        loaded = LoadedModel(folders, decoding, tuning, preflight=[task.source for task in tasks])
    engine = loaded.engine(decoding, tuning, Clips(folder_of(source)), lazy_memory=len(tasks) == 1)
    for warning in engine.warnings(tasks):
        logging.getLogger(__name__).warning("%s", warning)
    statuses: set[str] = set()
    for records in _line_by_line(tasks, engine.run(tasks)):
        statuses.update(record.status for record in records)
        if as_json:
            from distsearch.runs.export import to_json

            print(*map(to_json, records), sep="\n", flush=True)
        else:
            print_comparison(records, numbered=source is not None)
    if statuses == {"skipped"}:
        print("Nothing was searched: every line was skipped.", file=sys.stderr)
    if "failed" in statuses or statuses == {"skipped"}:
        raise typer.Exit(1)


@contextmanager
def _without_collecting_garbage() -> Iterator[None]:
    """PyTorch and transformers make a million lasting objects as they load, and Python would scan them many times."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton reports its frozen objects as leaks


def _tasks(
    sentence: str | None, source: str | None, reference_files: list[str], decoding: Decoding, options: GivenOptions
) -> list[Task]:
    from distsearch.runs.remote import PatientOpener

    line_files = options.line_files(decoding)
    fields.require_names_used(line_files.field, decoding.field_names)
    if sentence is not None and source is None and not reference_files:
        if not sentence.isascii() and any("\ud800" <= character <= "\udfff" for character in sentence):
            raise UserError("the sentence is not UTF-8: check the terminal's encoding")
        corpus = Corpus(
            sources=[sentence], **read_line_files(line_files, Stream([sentence], "the sentence"), PatientOpener())
        )
    elif sentence is None and source is not None:
        corpus = read_corpus(source, reference_files, opener=PatientOpener(), line_files=line_files)
    else:
        raise UserError("give either one sentence, in quotes, or --source FILE with any --reference FILE")
    sources, references = corpus.sources, corpus.references if options.reference_logprobs else []
    if (names_references := fields.REFERENCE in decoding.field_names) and not corpus.references:
        raise UserError(f"{decoding.use_of_references}; give --source FILE with --reference FILE")
    unused = reference_files and not references and not names_references
    if options.reference_logprobs != bool(references) or unused:
        raise UserError("--reference and --reference-logprobs go together here: give both or neither")
    searches, selection = options.searches(), options.build(Selection)
    refuse_unread(decoding.unread([search for search, _ in searches.wanted({REFERENCE: range(len(references))})]))
    selection.require_seed_read()
    return [
        Task(
            line=line,
            source=sources[line - 1],
            searches=searches,
            references=tuple(corpus.references_of(line).items()) if references else (),
            **line_values(decoding, corpus, line),
        )
        for line in selection.choose(len(sources))
    ]


def _line_by_line(tasks: list[Task], records: Iterable[Record]) -> Iterator[list[Record]]:
    """Each task's sorted records, in the tasks' order and as soon as that allows."""
    waiting, found = deque(tasks), defaultdict(list)
    for record in records:
        found[record.line].append(record)
        while waiting and len(found[waiting[0].line]) == len(waiting[0].wanted):
            yield sorted(found.pop(waiting.popleft().line), key=lambda record: record.key)
