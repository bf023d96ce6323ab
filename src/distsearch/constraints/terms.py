"""Guiding a search to a text that holds some terms.

An automaton would need a state for each set of terms, and a mask for each state. But any token may follow, and only an
end has to wait. So each term is followed by itself, and all lines share the masks of a filter that admits any text.
"""

from collections.abc import Sequence

from distsearch.constraints.automaton import DEAD
from distsearch.constraints.constraint import Terms
from distsearch.constraints.guide import REMEMBERED, Allowed, Guide, Position, TokenFilter
from distsearch.constraints.spelling import NEVER

HELD = -1
MAX_STARTS = 4  # of the tokens that begin what is left of a term, a beam tries the longest few


class TermGuide(Guide):
    def __init__(self, constraint: Terms, tokens: TokenFilter) -> None:
        super().__init__(constraint, tokens)
        self._terms = [term.encode(errors="surrogatepass") for term in constraint.terms]
        self._trie = tokens.spelling.later_trie
        self._fewest: dict[bytes, int] = {}
        self._whole = [min(self._tokens_for(term), self._tokens_for(b" " + term)) for term in self._terms]
        pairs = zip(self._terms, self._whole, strict=True)
        self._is_hopeless = any(count == NEVER and not tokens.spelling.can_write(term) for term, count in pairs)
        self._progress: dict[tuple[tuple[int, ...], bytes], tuple[int, ...]] = {}
        self._distances: dict[tuple[int, ...], int] = {}
        self._completing: dict[tuple[int, int, bool, bool], frozenset[int]] = {}

    def start(self, is_wary: bool = False) -> Position:
        return Position(self.tokens.start, b"", is_wary, (0,) * len(self._terms))

    def after(self, position: Position, token: int) -> Position:
        place, text = self.tokens.after(position.place, token)
        if (progress := self._progress.get((position.progress, text))) is None:
            if len(self._progress) > REMEMBERED:
                self._progress.clear()
            progress = tuple(map(_advanced, self._terms, position.progress, [text] * len(self._terms)))
            self._progress[position.progress, text] = progress
        return Position(place, b"", position.is_wary, progress)

    def allowed(self, position: Position, least: int, room: int) -> Allowed:
        allowed = self.tokens.allowed(position.place, least, room, position.is_wary)
        if self._is_hopeless:
            return allowed._replace(only=frozenset())
        if room == 1 and self.tokens.open_ended:
            return allowed._replace(only=self._ends(position, of_stops=False))
        ends = self._ends(position, of_stops=True)
        return allowed if ends is None or ends else allowed._replace(may_stop=False)

    def refused(self, position: Position, allowed: Allowed, room: int) -> list[int]:
        ends = self._ends(position, of_stops=True) if allowed.may_stop else None
        return [] if ends is None else [token for token in self.tokens.spelling.stop_ids if token not in ends]

    def distance(self, position: Position) -> int:
        """The tokens of all missing terms, less what is written of the one that has come furthest."""
        if (found := self._distances.get(position.progress)) is None:
            missing = [
                each for each in zip(self._terms, position.progress, self._whole, strict=True) if each[1] != HELD
            ]
            gains = [whole - self._tokens_for(term[done:]) for term, done, whole in missing if done]
            found = self._distances[position.progress] = 1 + sum(each[2] for each in missing) - max([0, *gains])
        return found

    def nearer(self, position: Position) -> Sequence[int]:
        if (key := (position.place, position.progress)) not in self._nearer:
            rests = {term[done:] for term, done in zip(self._terms, position.progress, strict=True) if done > 0}
            missing = [term for term, done in zip(self._terms, position.progress, strict=True) if done != HELD]
            tokens = {
                token for text in (*rests, *missing, *(b" " + term for term in missing)) for token in self._starts(text)
            }
            self._nearer[key] = [each for each in sorted(tokens) if self.tokens.after(key[0], each)[0].state != DEAD]
        return self._nearer[key]

    def _starts(self, text: bytes) -> Sequence[int]:
        """Those that leave the fewest tokens come first, and of those the longest."""
        if text not in self._nearer:
            found = sorted((self._tokens_for(text[size:]), -size, stem) for size, stem in self._trie.beginnings(text))
            self._nearer[text] = [token for *_, stem in found[:MAX_STARTS] for token in self._trie.tokens_of(stem)]
        return self._nearer[text]

    def _tokens_for(self, text: bytes) -> int:
        return self._trie.fewest_tokens(text, self._fewest)

    def _ends(self, position: Position, of_stops: bool) -> frozenset[int] | None:
        """The tokens that complete all missing terms, of the stops or of all. None if no term is missing."""
        found, spelling = None, self.tokens.spelling
        for index, done in enumerate(position.progress):
            if done != HELD:
                if (key := (index, done, position.place.is_first, of_stops)) not in self._completing:
                    term, texts = self._terms[index], spelling.texts(position.place.is_first)
                    tried = spelling.stop_ids if of_stops else texts
                    self._completing[key] = frozenset(each for each in tried if term in term[:done] + texts[each])
                if not (found := self._completing[key] if found is None else found & self._completing[key]):
                    break
        return found


def _advanced(term: bytes, done: int, text: bytes) -> int:
    if done == HELD or term in (text := term[:done] + text):
        return HELD
    start = text.find(term[0], max(0, len(text) - len(term)))
    while start >= 0 and not term.startswith(text[start:]):
        start = text.find(term[0], start + 1)
    return len(text) - start if start >= 0 else 0
