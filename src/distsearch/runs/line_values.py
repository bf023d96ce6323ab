"""From a setup's files to what each line's task holds of them."""

from typing import Any

from distsearch.corpus import Corpus, read_setup_files
from distsearch.corpus.files import Opener
from distsearch.records import Decoding, UserError
from distsearch.records.fields import REFERENCE, FieldValue, names_in
from distsearch.runs.settings import Setup


def read_setup(setup: Setup, opener: Opener) -> tuple[Corpus, list[str]]:
    """Its test set, and an outside system's outputs."""
    files = setup.source, setup.references, setup.score_references, setup.hypotheses
    return read_setup_files(*files, setup.scoring, opener, setup.line_files)


def require_references(setup: str, decoding: Decoding, corpus: Corpus) -> None:
    if REFERENCE in decoding.field_names and not corpus.references:
        raise UserError(f"in setup {setup}, {decoding.use_of_references}, but it has no references; add them")


def line_values(decoding: Decoding, corpus: Corpus, line: int) -> dict[str, Any]:
    """A task's `fields`, `choices` and `terms`. An order that changes no search space is made the same."""
    values: dict[str, Any] = {name: cells[line - 1] for name, cells in corpus.fields.items()}
    values[REFERENCE] = tuple(corpus.references_of(line).values())
    in_prompt = names_in(decoding.prompt, None)
    fields: dict[str, FieldValue] = {
        name: value if isinstance(value, str) else tuple(value if name in in_prompt else sorted(set(value)))
        for name in decoding.field_names
        if (value := values.get(name)) is not None
    }
    own = {"choices": corpus.choices, "terms": corpus.terms}
    return {"fields": fields} | {name: tuple(sorted(set(cells[line - 1]))) for name, cells in own.items() if cells}
