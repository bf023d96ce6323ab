"""The event that `re.search` finds a pattern in a draw's stripped text.

The pattern's filter says which prefixes can hold no match. If it is exact, it also says which hold one for good, and
otherwise `re` is asked about each prefix that the filter admits.
"""

from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from distsearch.constraints.automaton import DEAD, START, Automaton
from distsearch.constraints.characters import WHITE_SPACE
from distsearch.constraints.searching import SearchFilter, holds_match
from distsearch.constraints.time_limit import verdicts_of
from distsearch.records.saved_walk import Tokens
from distsearch.search.judges.base import NO_NEARER, Judge, Prefix, Verdicts, all_alike, codes_of
from distsearch.search.judges.texts import REPLACEMENT, TokenTexts, settled_text
from distsearch.search.protocol import Codec

REMEMBERED_TABLES = 256
# In a promise: of each byte and each token that a match still needs, and of each letter before a match's first.
BYTE_COST, TOKEN_COST, MID_WORD_COST = 0.7, 3.0, 3.0
_BEGIN_A_SPACE = {each.encode()[:end] for each in WHITE_SPACE for end in range(1, len(each.encode()))}


class Reading(NamedTuple):
    """All that the filter knows of a prefix. It reads white space only once more text follows."""

    state: int = START
    is_blank: bool = True
    space: str = ""
    partial: bytes = b""  # the first bytes of a character
    is_first: bool = False  # the next token is the text's first
    after_special: bool = False  # then only the tokenizer knows whether the next token brings a space


class PatternReader:
    """One pattern for one vocabulary. Lines with equal patterns share it."""

    def __init__(self, pattern: str, texts: TokenTexts) -> None:
        self.pattern, self.texts, self.filter = pattern, texts, SearchFilter(pattern)
        self.automaton = automaton = Automaton(self.filter.expression)
        # What is left of the pattern while no match has begun.
        self._waiting = {
            each for text in (b"", b"\0", b"\0\0") for each in automaton.members[automaton.after(START, text)]
        }
        self._fewest: dict[bytes, int] = {}
        self._promises: dict[int, float] = {}
        self._tables: dict[tuple[Reading, bool, int], Verdicts] = {}

    def read(self, reading: Reading, data: bytes, finished: bool) -> Reading:
        text, partial = self.texts.characters(reading.partial + data, finished)
        text = text.lstrip() if reading.is_blank else reading.space + text
        state = self.automaton.after(reading.state, (body := text.rstrip()).encode())
        return Reading(state, reading.is_blank and not body, text[len(body) :], partial)

    def filter_says(self, reading: Reading, finished: bool) -> bool | None:
        """False is the truth, and so is True. None may also be for a finished draw, if the filter is not exact."""
        automaton, state = self.automaton, reading.state
        if automaton.accepts[state]:
            is_for_good = finished or not self.filter.looks_ahead or self.filter.anything in automaton.members[state]
            return True if self.filter.is_exact and is_for_good else None
        if finished or (state := automaton.after(state, reading.space.encode())) == DEAD:
            return False
        futures = [reading.partial, self.texts.characters(reading.partial, True)[0].encode()]
        may_stay_blank = reading.is_blank and reading.partial in _BEGIN_A_SPACE
        return None if may_stay_blank or any(automaton.after(state, each) != DEAD for each in futures) else False

    def promise(self, state: int) -> float:
        if (found := self._promises.get(state)) is None:
            begun, trie = self.automaton.members[state] - self._waiting, self.texts.spelling.later_trie
            rests = [rest for each in begun if (rest := each.example) is not None]
            counts = [min(trie.fewest_tokens(rest, self._fewest), len(rest)) for rest in rests]
            costs = (BYTE_COST * len(rest) + TOKEN_COST * count for rest, count in zip(rests, counts, strict=True))
            found = self._promises[state] = -min(costs, default=np.inf)
        return found

    def table(self, reading: Reading, is_last: bool, width: int) -> Verdicts:
        if (found := self._tables.get(key := (reading, is_last, width))) is None:
            if len(self._tables) >= REMEMBERED_TABLES:
                self._tables.clear()
            found = self._tables[key] = self._table(*key)
        return found

    def _table(self, reading: Reading, is_last: bool, width: int) -> Verdicts:
        texts, inside, outside = self.texts, np.zeros(width, bool), np.zeros(width, bool)
        promise = np.full(width, -np.inf)
        plain = self._plain_tokens(reading, is_last)
        for table, values in zip((inside, outside, promise), plain, strict=True):
            table[: len(values)] = values[:width]

        @cache
        def outcome(data: bytes, finished: bool) -> tuple[bool | None, float]:
            after = self.read(reading, data, finished)
            if (verdict := self.filter_says(after, finished)) is not None:
                return verdict, -np.inf
            return None, self.promise(self.automaton.after(after.state, after.space.encode() + after.partial))

        for token in (token for token in texts.odd if token < width):
            data = texts.spelling.texts(reading.is_first)[token]
            verdict, promise[token] = outcome(data, is_last or token in texts.spelling.stop_ids)
            inside[token], outside[token] = verdict is True, verdict is False
        for token, text in texts.special(width).items():
            inside[token], promise[token] = False, -np.inf
            outside[token] = all(outcome(each.encode(), False)[0] is False for each in (text, f" {text}"))
        codes, best = codes_of(inside, outside, promise)
        return Verdicts(codes, {}, best)

    def _plain_tokens(self, reading: Reading, is_last: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each starts a new character, so it breaks one that is begun."""
        texts, automaton, reading = self.texts, self.automaton, self.read(reading, b"", True)
        trie = texts.first_trie if reading.is_blank else texts.later_trie
        after, _ = trie.walk(automaton, automaton.after(reading.state, reading.space.encode()))
        states = np.bincount(after).nonzero()[0].tolist()
        inside, outside, promise = *np.zeros((2, states[-1] + 1), bool), np.zeros(states[-1] + 1)
        for state in states:
            verdict = self.filter_says(Reading(state, False), is_last)
            inside[state], outside[state], promise[state] = verdict is True, verdict is False, self.promise(state)
        promises = promise[after]
        if self.promise(reading.state) == -np.inf:  # " p" may well begin "police", but " up" hardly does
            shortest = np.full(len(promise), texts.lengths.max())
            np.minimum.at(shortest, after, texts.lengths)
            promises -= MID_WORD_COST * (texts.lengths - shortest[after])
        return inside[after], outside[after], promises


class PatternJudge(Judge):
    def __init__(self, codec: Codec, longest: int, reader: PatternReader, usual: Iterable[Tokens]) -> None:
        super().__init__(codec, longest, Reading(is_first=True), usual)
        self._reader = reader

    def _judge(self, prefix: Prefix, state: Reading, finished: bool) -> tuple[Reading, bool | None]:
        reader, texts = self._reader, self._reader.texts
        data, is_special = (
            texts.spelling.texts(state.is_first).get(prefix.token, b""),
            texts.is_special(prefix.token),
        )
        if is_special or (state.after_special and REPLACEMENT not in data.decode(errors="replace")):
            state, data = Reading(), self.codec.decode(prefix.tokens).encode()
        reading = reader.read(state, data, finished)
        if is_special:
            reading = reading._replace(is_first=reading.is_blank, after_special=not reading.is_blank)
        verdict = reader.filter_says(reading, finished)
        if verdict is None and not reader.filter.is_exact and reader.automaton.accepts[reading.state]:
            check = partial(holds_match, reader.pattern, finished)
            if verdicts_of(check, [settled_text(self.codec, prefix.tokens, finished)])[0]:
                return reading, True
            return reading, False if finished else None
        return reading, verdict

    def verdicts(self, prefix: Prefix, width: int) -> Verdicts:
        if prefix.state.after_special:
            return Verdicts(all_alike(NO_NEARER, width), {})
        return self._reader.table(prefix.state, prefix.depth + 1 == self.longest, width)

    def promise(self, prefix: Prefix) -> float:
        return self._reader.promise(prefix.state.state)
