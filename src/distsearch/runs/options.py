"""All options by where they may stand, and the settings that given ones make."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from distsearch.corpus import LineFiles, Scoring, Selection
from distsearch.records import Decoding, Searches, Tuning, UserError
from distsearch.records.options import Written, declared
from distsearch.records.settings import EVENT_OR_CONSTRAINT, ONE_CONSTRAINT
from distsearch.runs.held_lines import held_function, held_lines
from distsearch.runs.settings import Job, Setup

DEFAULT_BEAMS = (1, 4)
DEFAULT_EXACT = (1,)
_LINE_CHOOSERS = {"lines", "first", "sample"}

_SHARED = {  # under `search:` for all setups, or in one setup for itself
    **declared(Searches),
    **{name: option for name, option in declared(Setup).items() if option.shared},
    **declared(Selection),
    **declared(Decoding),
    **declared(LineFiles),
}
SEARCH_OPTIONS = {**_SHARED, **declared(Tuning)}
SETUP_OPTIONS = {**declared(Setup), **declared(Scoring), **_SHARED}
JOB_OPTIONS = declared(Job)
OPTIONS = {**SETUP_OPTIONS, **SEARCH_OPTIONS, **JOB_OPTIONS}

Settings = TypeVar("Settings", Decoding, Scoring, Searches, Selection, Tuning)


@dataclass(frozen=True)
class GivenOptions:
    """The options that were given, under their job-file names. All others keep their defaults."""

    given: Mapping[str, Any]

    def overridden_by(self, other: Mapping[str, Any]) -> "GivenOptions":
        """These options with `other` on top. A new choice of lines replaces the old choice whole."""
        replaced = _LINE_CHOOSERS if _LINE_CHOOSERS & other.keys() else set()
        if replaced and "sample" in self.given and "sample" not in other:
            replaced = replaced | {"seed"}
        return GivenOptions({**{key: value for key, value in self.given.items() if key not in replaced}, **other})

    @property
    def reference_logprobs(self) -> bool:
        return bool(self.given.get("reference_logprobs"))

    def searches(self) -> Searches:
        """Those given, or else the default ones."""
        decoding = self.build(Decoding)
        searches = self.build(Searches).with_event_of(decoding)
        if self.reference_logprobs:
            # References are compared with the empty output, which is the best output of length 1.
            may_be_empty = decoding.min_length == 1 and not decoding.min_length_ratio
            return replace(searches, lengths=(1, *searches.lengths)) if may_be_empty else searches
        return searches if searches.wanted() else replace(searches, beams=DEFAULT_BEAMS, exact=DEFAULT_EXACT)

    def line_files(self, decoding: Decoding) -> LineFiles:
        """A file of choices is one of them if the decoding has not taken it for all lines."""
        choices = self.given.get("choices") if decoding.choices is None else None
        files = LineFiles(field=self.given.get("field", {}), terms=self.given.get("terms"), choices=choices)
        if decoding.constrained + bool(files.choices) + bool(files.terms) > 1:
            raise UserError(ONE_CONSTRAINT)
        if decoding.has_event and (files.choices or files.terms):
            raise UserError(EVENT_OR_CONSTRAINT)
        return files

    def build(self, settings: type[Settings]) -> Settings:
        built = settings(**self.values_for(settings))
        if isinstance(built, Decoding) and (built.constrained or built.event):
            from distsearch.constraints.constraint import check_constraint

            check_constraint(built)
        return built

    def values_for(self, settings: type) -> dict[str, Any]:
        """The given values of a dataclass's fields. Files whose lines a field holds are read here."""
        values = {field.name: self.given[field.name] for field in fields(settings) if field.name in self.given}
        for name, option in declared(settings).items():
            if option.holds_lines and values.get(name) is not None:
                values[name] = held_lines(name, option, values[name])
            elif option.written is Written.FUNCTION and values.get(name) is not None:
                values[name] = held_function(values[name])
        return values
