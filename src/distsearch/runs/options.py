"""Search options by name, as flags and job files give them, and the settings that they make."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from distsearch.corpus import Selection
from distsearch.records import Decoding, Searches, Tuning

DEFAULT_BEAMS = (1, 4)
DEFAULT_EXACT = (1,)
_LINE_CHOOSERS = {"lines", "first", "sample"}

Settings = TypeVar("Settings", Decoding, Searches, Selection, Tuning)


@dataclass(frozen=True)
class SearchOptions:
    """The options that were given, under their job-file names. All others keep their defaults."""

    given: Mapping[str, Any]

    def overridden_by(self, other: Mapping[str, Any]) -> "SearchOptions":
        """These options with `other` on top. A new choice of lines replaces the old choice whole."""
        replaced = _LINE_CHOOSERS if _LINE_CHOOSERS & other.keys() else set()
        return SearchOptions({**{key: value for key, value in self.given.items() if key not in replaced}, **other})

    @property
    def reference_logprobs(self) -> bool:
        return bool(self.given.get("reference_logprobs"))

    def searches(self) -> Searches:
        searches, decoding = self._build(Searches), self.decoding()
        if self.reference_logprobs:
            # References are compared with the empty output, which is the best output of length 1.
            may_be_empty = decoding.min_length == 1 and not decoding.min_length_ratio
            return replace(searches, lengths=(1, *searches.lengths)) if may_be_empty else searches
        if searches.beams or searches.exact or searches.lengths:
            return searches
        return replace(searches, beams=DEFAULT_BEAMS, exact=DEFAULT_EXACT)

    def decoding(self) -> Decoding:
        return self._build(Decoding)

    def selection(self) -> Selection:
        return self._build(Selection)

    def tuning(self) -> Tuning:
        return self._build(Tuning)

    def _build(self, kind: type[Settings]) -> Settings:
        return kind(**{field.name: self.given[field.name] for field in fields(kind) if field.name in self.given})
