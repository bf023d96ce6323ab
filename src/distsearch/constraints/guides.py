"""Each line's guide. Lines with equal constraints share one, and so its states and masks."""

from collections.abc import Callable

from distsearch.constraints.automaton import MAX_STATES
from distsearch.constraints.constraint import Constraint, Terms, constraint_of
from distsearch.constraints.guide import Guide, TokenFilter
from distsearch.constraints.spelling import Spelling
from distsearch.constraints.terms import TermGuide
from distsearch.records import Decoding, Task, Unsearchable, UserError

REMEMBERED_GUIDES = 32


class Guides:
    def __init__(self, decoding: Decoding) -> None:
        self._decoding = decoding
        self._spelling: Spelling | None = None
        self._any_text: TokenFilter | None = None
        self._recent: dict[Constraint, Guide] = {}

    def of_line(self, task: Task, spelling: Callable[[str], Spelling]) -> Guide | None:
        """Raises Unsearchable."""
        if (constraint := constraint_of(self._decoding, task)) is None:
            return None
        self._spelling = self._spelling or spelling(task.source)
        guide = self._recent.pop(constraint, None)
        # States pile up from line to line, so new lines start afresh well before the limit.
        if guide is None or len(guide.tokens.automaton.members) > MAX_STATES // 4:
            guide = self._new(constraint, self._spelling)
        self._recent[constraint] = guide
        if len(self._recent) > REMEMBERED_GUIDES:
            del self._recent[next(iter(self._recent))]
        return guide

    def _new(self, constraint: Constraint, spelling: Spelling) -> Guide:
        open_ended = self._decoding.open_ended
        if isinstance(constraint, Terms):
            self._any_text = self._any_text or TokenFilter(constraint.filter, spelling, open_ended=open_ended)
            return TermGuide(constraint, self._any_text)
        try:
            return Guide(constraint, TokenFilter(constraint.filter, spelling, open_ended=open_ended))
        except UserError as error:
            raise Unsearchable(str(error)) from error
