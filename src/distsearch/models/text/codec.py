"""One setup's text conventions: the prompt, the tokens that start and stop an output, and the limits on length."""

import copy
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import torch

from distsearch.constraints.notices import constraint_notices
from distsearch.constraints.spelling import Spelling
from distsearch.models import sizes
from distsearch.models.text.chat import Chat
from distsearch.models.text.framing import Frame, frame_of
from distsearch.models.text.generation import banned_words, ignored_rules, listed_ids
from distsearch.models.text.languages import Languages, choose_languages
from distsearch.models.text.spelling import spelling_of
from distsearch.models.text.vocabulary import Ids, output_vocabulary
from distsearch.records import Context, Decoding, Unsearchable, UserError
from distsearch.records.fields import Fields, filled_prompt, source_offset
from distsearch.records.settings import DEFAULT_MAX_LENGTH, MAX_OUTPUT_LENGTH, MAX_PROMPT_LENGTH, MAX_SOURCE_LENGTH


class TextCodec:
    """Needs no weights, so a job's settings are checked before any are loaded."""

    OWN_KEYS: tuple[str, ...] = ()  # of the generation config, besides those that generation.py lists

    def __init__(self, tokenizer: Any, config: Any, generation: Any, decoding: Decoding) -> None:
        self._decoding = decoding
        self._fields: Fields = {}
        self._original: TextCodec | None = None  # of one line's copy
        self._has_encoder: bool = config.is_encoder_decoder
        if decoding.chat and (self._has_encoder or not tokenizer.chat_template):
            raise UserError(
                "this model has no chat template: leave out --chat, and its system message, examples and options"
            )
        self.languages = self._choose_languages(tokenizer, generation)
        self._tokenizer = self.languages.tokenizer
        self.vocabulary = vocabulary = output_vocabulary(self._tokenizer, config)
        self.chat = Chat(self._tokenizer, decoding) if decoding.chat else None
        self.frame = self._find_frame(config, generation)
        self.notices = list(self.frame.warnings)  # what the user should know of this checkpoint
        if self.chat:
            self.notices += self.chat.warnings()
        elif not self._has_encoder and tokenizer.chat_template:
            self.notices.append("this model has a chat template, which the prompt does not use; for a chat, add --chat")
        if ignored := ignored_rules(generation, self._has_encoder, self.OWN_KEYS):
            self.notices.append(f"the search ignores these rules of the generation config: {'; '.join(ignored)}")

        self.eos_ids = self._find_ends(generation)
        self._newline_ids = self._find_newlines() if decoding.stop_at_newline else []
        self.stop_ids = listed_ids(self.eos_ids, self._newline_ids)
        if not self.stop_ids:
            raise UserError("the checkpoint names no end-of-sentence token: set eos_token_id in its config")
        words = banned_words(generation)
        self.banned_ids = [word[0] for word in words if len(word) == 1 and word[0] not in self.eos_ids]
        self.banned_phrases = [word for word in words if len(word) > 1 and min(word) >= 0]
        if (pad := generation.pad_token_id) in self.banned_ids and not vocabulary.is_padding(pad):
            self.notices.append(
                f"the generation config bans its padding id, which is {vocabulary.name(pad)} in outputs"
            )
        self.banned_first_ids = listed_ids(generation.begin_suppress_tokens)
        named = listed_ids(vocabulary.own_id(tokenizer.pad_token_id), generation.pad_token_id)
        padding = {i for i in named if vocabulary.is_padding(i)}.difference(self.frame.opening)
        self.output_ids = (vocabulary.tokens.keys() - padding) | set(self.stop_ids)

        self._embedded = sizes.source_width(config)
        self._positions = sizes.output_positions(config)
        self._rotation_switches = sizes.rotation_switches(config)
        stated = sizes.source_positions(config) or self._positions or tokenizer.model_max_length
        self.max_source: int = min(stated, MAX_SOURCE_LENGTH if self._has_encoder else MAX_PROMPT_LENGTH)
        limit = self._room_after(self.frame.start or (0,))
        self.max_length = decoding.max_length or min(DEFAULT_MAX_LENGTH, limit)
        if (longest := max(self.max_length, decoding.min_length)) > limit:
            raise UserError(f"this model's outputs have at most {limit} tokens, not {longest}: lower the length limits")
        self._check_labels()
        if decoding.constrained:
            self.notices += constraint_notices(decoding, self.own_spelling, self.max_length)
        elif decoding.event:
            _ = self.own_spelling  # so that a tokenizer which cannot serve is refused before any weights are read

    def proposable(self, width: int) -> torch.Tensor:
        return torch.isin(torch.arange(width), torch.tensor(list(self.output_ids)))

    def with_fields(self, fields: Fields) -> Self:
        own = copy.copy(self)
        own._fields, own._original = fields, self
        return own

    def encode_source(self, source: str) -> Context:
        return self.context_of(self._source_ids(source), self.max_length, self.subwords(source) + 1)

    def context_of(self, ids: Ids, max_length: int, source_length: int = 1) -> Context:
        """For a source that is tokens already, with its prompt."""
        if len(ids) > self.max_source:
            raise Unsearchable(f"the source has {len(ids):,} tokens with its prompt; the limit is {self.max_source:,}")
        if not ids:
            raise Unsearchable("the source has no tokens")
        if self._embedded is not None and max(ids) >= self._embedded:
            raise Unsearchable(f"the tokenizer gives id {max(ids)}, which the model has no embedding for")
        encoder_ids, decoder_ids = (ids, self.frame.start) if self._has_encoder else ((), ids)
        max_length = min(max_length, self._room_after(decoder_ids))
        for switch in self._rotation_switches:
            if len(decoder_ids) <= switch < len(decoder_ids) + max_length:
                raise Unsearchable(
                    f"past {switch:,} tokens, longrope rescores all earlier ones, so no search can be exact; "
                    "lower --max-length until the prompt and output stay within that"
                )
        variant = sum(len(decoder_ids) > switch for switch in self._rotation_switches)
        return Context(encoder_ids, decoder_ids, source_length, max_length, variant)

    def warnings(self, sources: Sequence[str]) -> list[str]:
        unknown = self._tokenizer.unk_token_id
        if unknown is None or unknown in self.eos_ids:  # byte-level tokenizers lack no character
            return []
        count = sum(unknown in self._encode(source, add_special_tokens=False) for source in sources)
        warning = (
            f"{count:,} of {len(sources):,} sources hold characters that the model's vocabulary lacks; "
            f"it reads them as {self._tokenizer.unk_token}"
        )
        return [warning] if count else []

    def encode_output(self, source: str, text: str) -> Ids:
        """`text` as the model would have been trained to write it, without the forced tokens and with a stop."""
        if self._has_encoder:
            ids = self._as_output(self.vocabulary.labels([text])[0])
        else:
            newline = self._encode("\n", add_special_tokens=False)[-1:] if self._newline_ids else ()
            ids = (*self._continuation_ids(source, text), *(newline or self.stop_ids[:1]))
        if lacking := [token for token in ids if not self.vocabulary.can_write(token)]:
            raise Unsearchable(f"the tokenizer gives id {lacking[0]}, which the model cannot write")
        return ids

    def encode_pairs(self, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[list[int], Ids]]:
        """For training a sequence-to-sequence model: the tokens that a search would read, and those it would score."""
        texts = [self.prompted(source) for source in sources]
        encoded = self._tokenizer(texts, verbose=False, return_attention_mask=False)["input_ids"]
        return list(zip(encoded, map(self._as_output, self.vocabulary.labels(targets)), strict=True))

    def prompted(self, source: str) -> str:
        return self.languages.source_prefix + filled_prompt(self._decoding.prompt, source, self._fields)

    def source_offset(self) -> int:
        """Where the source starts in `prompted`."""
        return len(self.languages.source_prefix) + source_offset(self._decoding.prompt, self._fields)

    def subwords(self, source: str) -> int:
        return len(self._encode(source, add_special_tokens=False))

    def decode(self, token_ids: Sequence[int]) -> str:
        opening = self.frame.opening
        shown = token_ids[len(opening) :] if tuple(token_ids[: len(opening)]) == opening else token_ids
        if shown and shown[-1] in self.eos_ids:
            return self.vocabulary.decode(shown[:-1])
        text = self.vocabulary.decode(shown)
        return text.partition("\n")[0].removesuffix("\r") if self._newline_ids else text

    def spelling(self, source: str) -> Spelling:
        return (self._original or self).own_spelling

    @cached_property
    def own_spelling(self) -> Spelling:
        vocabulary = self.vocabulary
        banned = set(self.banned_ids).difference(self._newline_ids)
        plain = sorted(self.output_ids - vocabulary.marker_ids - banned - set(self.eos_ids))
        names = {token: vocabulary.tokens[token] for token in plain}
        return spelling_of(vocabulary.decode, names, self.eos_ids, self._newline_ids, self.frame.opening)

    def _choose_languages(self, tokenizer: Any, generation: Any) -> Languages:
        return choose_languages(tokenizer, generation, self._decoding)

    def _find_frame(self, config: Any, generation: Any) -> Frame:
        return frame_of(self.vocabulary, config, generation, self.languages) if self._has_encoder else Frame()

    def _as_output(self, labels: Ids) -> Ids:
        before, after = self.frame.label_margins
        return (*self.frame.opening, *labels[before : len(labels) - after], self.stop_ids[0])

    def _find_ends(self, generation: Any) -> list[int]:
        """The first is the one that training puts after a text."""
        own = self.vocabulary.own_id(self._tokenizer.eos_token_id)
        configured = [i for i in listed_ids(generation.eos_token_id) if self.vocabulary.can_write(i)]
        if self.chat:
            turn_end = self.chat.turn_end()
            is_marker = turn_end in configured or turn_end in self.vocabulary.special_ids - {
                self._tokenizer.unk_token_id
            }
            ends = listed_ids(turn_end if is_marker else None, own, configured)
        else:
            ends = listed_ids(self.frame.end, configured) or listed_ids(own)
        if configured and (end := self.frame.end) is not None and end not in configured:
            self.notices.append(
                f"outputs also end at {self.vocabulary.name(end)}, as labels do; `generate` would not stop there"
            )
        return [i for i in ends if self.vocabulary.can_write(i)]

    def _find_newlines(self) -> list[int]:
        return [token for token in sorted(self.vocabulary.tokens) if "\n" in self.vocabulary.decode([token])]

    def _check_labels(self) -> None:
        """Refuse a checkpoint whose own training targets the search could not find, or would show as other text."""
        for place, token in enumerate(self.frame.opening):
            banned = token in self.banned_ids or (place == 0 and token in self.banned_first_ids)
            if banned or token in self.stop_ids or token not in self.output_ids:
                why = "the generation config bans" if banned else "ends an output or cannot be written"
                raise UserError(
                    f"this checkpoint's labels start with {self.vocabulary.name(token)}, which {why}, so the search "
                    "could never find what it was trained to write: mend its tokenizer or generation config"
                )
        words = self.vocabulary.sample_words
        labels = self.vocabulary.labels(words, special_tokens=False)
        wrong = [
            word
            for word, ids in zip(words, labels, strict=True)
            if not self.output_ids.issuperset(ids) or _letters(self.vocabulary.decode(ids)) != _letters(word)
        ]
        # A piece of a word need not survive on its own, but most do.
        if len(wrong) > len(words) / 2:
            raise UserError(
                f"this checkpoint's tokenizer does not turn text such as {wrong[0]!r} into tokens that the model can "
                "write and that decode to it: save the right tokenizer with the model"
            )

    def _source_ids(self, source: str) -> Ids:
        text = self.prompted(source)
        if self.chat:
            return self._encode(self.chat.prompt(text), add_special_tokens=False)
        # A space belongs to the next word's token. After one of its own, a model would have to write an odd token.
        return self._encode(text if self._has_encoder else text.rstrip(" "))

    def _continuation_ids(self, source: str, text: str) -> Ids:
        """After a prompt such as "German:", a language model starts its answer with a space."""
        prompt = filled_prompt(self._decoding.prompt, source, self._fields)
        if text and not self.chat and (prompt.endswith(" ") or not prompt[-1].isspace()):
            spaces = prompt[len(bare := prompt.rstrip(" ")) :]
            head, ids = (self._encode(part, add_special_tokens=False) for part in (bare, bare + (spaces or " ") + text))
            if ids[: len(head)] == head:
                return ids[len(head) :]
            text = spaces + text
        return self._encode(text, add_special_tokens=False)

    def _room_after(self, decoder_ids: Sequence[int]) -> int:
        return MAX_OUTPUT_LENGTH if self._positions is None else self._positions - len(decoder_ids) + 1

    def _encode(self, text: str, **options: Any) -> Ids:
        return tuple(self._tokenizer(text, verbose=False, **options)["input_ids"])


def _letters(text: str) -> str:
    """Tokenizers may change case, accents and spacing."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
