"""The tokens that a model writes. Some models have one vocabulary for sources and another for outputs."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from distsearch.models.sizes import is_speech, output_width, source_width
from distsearch.records import UserError

Ids = tuple[int, ...]

_MARKER = re.compile(r"[<\[].+[>\]]|__.+__")  # <pad>, [PAD], __null__
_SAMPLE_WORDS = 12


def output_vocabulary(tokenizer: Any, config: Any) -> "OutputVocabulary":
    """FSMT's and Marian's tokenizers read with an `encoder` table and write with a `decoder` table."""
    reads, writes = getattr(tokenizer, "encoder", None), getattr(tokenizer, "decoder", None)
    if isinstance(reads, dict) and isinstance(writes, dict) and writes != {i: token for token, i in reads.items()}:
        return SeparateVocabulary(tokenizer, output_width(config))
    if is_speech(config):
        return SpeechVocabulary(getattr(tokenizer, "tokenizer", tokenizer), output_width(config))
    widths = source_width(config) or 0, output_width(config) or 0
    only_added_tokens_differ = (tokenizer.vocab_size, len(tokenizer)) == (min(widths), max(widths))
    if config.is_encoder_decoder and all(widths) and widths[0] != widths[1] and not only_added_tokens_differ:
        raise UserError(
            f"this model reads {widths[0]:,} tokens and writes {widths[1]:,} others, but its tokenizer has one "
            "vocabulary: save it with a tokenizer that holds both"
        )
    return OutputVocabulary(tokenizer, output_width(config))


class OutputVocabulary:
    """The usual case: the tokenizer's only vocabulary."""

    def __init__(self, tokenizer: Any, width: int | None) -> None:
        self.tokenizer = tokenizer
        self._width = width

    @cached_property
    def tokens(self) -> dict[int, str]:
        """By id. Ids may have gaps, so the tokenizer's length says nothing of the highest one."""
        return {i: token for i, token in self._all_tokens().items() if self.can_write(i)}

    def can_write(self, token: int) -> bool:
        return token >= 0 and (self._width is None or token < self._width)

    def own_id(self, token: int | None) -> int | None:
        """The output side's id of a special token that the tokenizer names."""
        return token

    def labels(self, texts: Sequence[str], special_tokens: bool = True) -> list[Ids]:
        """Each text as a training target."""
        options = {"add_special_tokens": special_tokens, "return_attention_mask": False, "verbose": False}
        return list(map(tuple, self.tokenizer(text_target=list(texts), **options)["input_ids"]))

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))

    def decode_source(self, ids: Sequence[int]) -> str:
        return self.decode(ids)

    def name(self, token: int) -> str:
        return repr(self.tokens[token]) if token in self.tokens else f"id {token}"

    @cached_property
    def special_ids(self) -> set[int | None]:
        return {self.own_id(token) for token in (*self.tokenizer.all_special_ids, *self.tokenizer.added_tokens_decoder)}

    @cached_property
    def marker_ids(self) -> set[int | None]:
        """The special tokens, without the added ones that are plain text, such as a run of spaces."""
        added = self.tokenizer.added_tokens_decoder.items()
        words = {self.own_id(i) for i, token in added if not token.special and i not in self.tokenizer.all_special_ids}
        return self.special_ids - words

    def is_padding(self, token: int | None) -> bool:
        """Whether an id that is named as padding is a mere marker. Many configs name a word, such as "!", instead."""
        text = self.tokens.get(token, "") if token is not None else ""
        return bool(_MARKER.fullmatch(text)) and (token in self.special_ids or "pad" in text.lower())

    @cached_property
    def sample_words(self) -> list[str]:
        """Text that this vocabulary can write, whatever its language."""
        ordinary = [token for token in sorted(self.tokens) if token not in self.special_ids]
        spread = ordinary[:: max(1, len(ordinary) // (8 * _SAMPLE_WORDS))]
        texts = [text for token in spread if (text := self.decode([token]).strip()) and not _MARKER.fullmatch(text)]
        if not texts:
            raise UserError("the checkpoint's tokenizer has no ordinary token: save the right one with the model")
        words = [text for text in texts if text.isalnum()] or texts
        return words[:: max(1, len(words) // _SAMPLE_WORDS)][:_SAMPLE_WORDS]

    def _all_tokens(self) -> dict[int, str]:
        tokens = {i: token for token, i in self.tokenizer.get_vocab().items()}
        if getattr(
            self.tokenizer, "is_fast", False
        ):  # two ids may have the same text, and `get_vocab` keeps only one of them
            unseen = (i for i in range(max(len(self.tokenizer), *tokens)) if i not in tokens)
            tokens |= {i: token for i in unseen if (token := self.tokenizer.convert_ids_to_tokens(i)) is not None}
        return tokens


class SpeechVocabulary(OutputVocabulary):
    def decode(self, ids: Sequence[int]) -> str:
        """Whisper's own `decode` hides timestamp tokens, so that different outputs would look the same."""
        return str(self.tokenizer.backend_tokenizer.decode(list(ids), skip_special_tokens=False))


class SeparateVocabulary(OutputVocabulary):
    """These tokenizers give special tokens the source's ids even in outputs, and FSMT's gives words theirs too."""

    def own_id(self, token: int | None) -> int | None:
        special = dict(zip(self.tokenizer.all_special_ids, self.tokenizer.all_special_tokens, strict=True))
        return self._ids.get(special.get(token, ""))

    @cached_property
    def special_ids(self) -> set[int | None]:
        return {self._ids.get(token) for token in self.tokenizer.all_special_tokens}

    def labels(self, texts: Sequence[str], special_tokens: bool = True) -> list[Ids]:
        unknown = self._ids.get(self.tokenizer.unk_token, -1)
        end = [self.tokenizer.eos_token or self.tokenizer.sep_token] if special_tokens else []
        pieces = ([*self._splitter.tokenize(text), *end] for text in texts)
        return [tuple(self._ids.get(piece, unknown) for piece in each) for each in pieces]

    def decode(self, ids: Sequence[int]) -> str:
        unknown = self.tokenizer.unk_token
        return str(self.tokenizer.convert_tokens_to_string([self.tokens.get(token, unknown) for token in ids]))

    def decode_source(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.convert_tokens_to_string([self._source_tokens[token] for token in ids]))

    @cached_property
    def _source_tokens(self) -> dict[int, str]:
        return {i: token for token, i in self.tokenizer.get_vocab().items()}

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: i for i, token in self.tokenizer.decoder.items()}

    @cached_property
    def _splitter(self) -> Any:
        """The tokenizer as it would be if the target language were the source."""
        twin = object.__new__(type(self.tokenizer))  # `copy` would have Marian's read its files again
        vars(twin).update(vars(self.tokenizer))
        if hasattr(twin, "spm_target"):
            twin.current_spm = twin.spm_target
        else:
            twin.src_lang = twin.tgt_lang
        return twin

    def _all_tokens(self) -> dict[int, str]:
        return dict(self.tokenizer.decoder)
