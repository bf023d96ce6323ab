"""One setup's text conventions: the prompt, the tokens that start and stop an output, and the limits on length."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from distsearch.models.languages import choose_languages
from distsearch.records import Context, Decoding, Unsearchable, UserError
from distsearch.records.settings import DEFAULT_MAX_LENGTH, MAX_OUTPUT_LENGTH, MAX_SOURCE_LENGTH


def with_prompt(prompt: str, source: str) -> str:
    return prompt.replace("{source}", source) if "{source}" in prompt else prompt + source


def _ids(*values: int | Iterable[int] | None) -> list[int]:
    """Token ids from settings that may each be one id, several or none; in order, without repeats."""
    lists = ([value] if isinstance(value, int) else value or () for value in values)
    return list(dict.fromkeys(token for tokens in lists for token in tokens))


def _stated(config: Any, *names: str) -> int | None:
    return next((value for name in names if isinstance(value := getattr(config, name, None), int) and value > 0), None)


class TextCodec:
    """Needs no weights, so a job's settings are checked before any are loaded."""

    def __init__(self, tokenizer: Any, config: Any, generation: Any, decoding: Decoding) -> None:
        self._decoding = decoding
        self._has_encoder: bool = config.is_encoder_decoder
        if decoding.chat and (self._has_encoder or not tokenizer.chat_template):
            raise UserError("this model has no chat template: leave out --chat")

        start = _ids(generation.decoder_start_token_id, generation.bos_token_id)[:1]
        if self._has_encoder and not start:
            raise UserError("the checkpoint names no first decoder token: set decoder_start_token_id in its config")
        forced = (*start, *_ids(generation.forced_bos_token_id)) if self._has_encoder else ()
        self._languages = choose_languages(tokenizer, generation, forced, decoding)
        self._tokenizer = self._languages.tokenizer
        self._vocabulary = len(getattr(tokenizer, "target_encoder", tokenizer))
        self._embedded = _stated(config, "vocab_size")

        self._eos_ids = _ids(generation.eos_token_id) or _ids(tokenizer.eos_token_id)
        if decoding.chat:
            self._eos_ids = _ids(tokenizer.eos_token_id, self._eos_ids)
        self._newline_ids = self._find_newlines() if decoding.stop_at_newline else []
        self.stop_ids = _ids(self._eos_ids, self._newline_ids)
        if not self.stop_ids:
            raise UserError("the checkpoint names no end-of-sentence token: set eos_token_id in its config")
        single_bans = [tokens[0] for tokens in generation.bad_words_ids or () if len(tokens) == 1]
        self.banned_ids = [i for i in _ids(single_bans, generation.suppress_tokens) if i not in self._eos_ids]
        self._padding_ids = [i for i in _ids(tokenizer.pad_token_id, generation.pad_token_id) if i not in self.stop_ids]

        positions = ("max_position_embeddings", "max_decoder_position_embeddings")
        self._positions = _stated(config.get_text_config(decoder=True), *positions)
        source_positions = _stated(config, "max_position_embeddings", "max_encoder_position_embeddings", "n_positions")
        stated = source_positions or self._positions or tokenizer.model_max_length
        self.max_source: int = min(stated, MAX_SOURCE_LENGTH)
        limit = self._room_after(self._languages.decoder_ids or (0,))
        self.max_length = decoding.max_length or min(DEFAULT_MAX_LENGTH, limit)
        if (longest := max(self.max_length, decoding.min_length)) > limit:
            raise UserError(f"this model's outputs have at most {limit} tokens, not {longest}: lower the length limits")

    def proposable(self, width: int) -> torch.Tensor:
        ids = torch.arange(width)
        return (ids < self._vocabulary) & ~torch.isin(ids, torch.tensor(self._padding_ids, dtype=torch.long))

    def encode_source(self, source: str) -> Context:
        ids = self._source_ids(source)
        if len(ids) > self.max_source:
            raise Unsearchable(f"the source has {len(ids):,} tokens with its prompt; the limit is {self.max_source:,}")
        if not ids:
            raise Unsearchable("the source has no tokens")
        if self._embedded is not None and max(ids) >= self._embedded:
            raise Unsearchable(f"the tokenizer gives id {max(ids)}, which the model has no embedding for")
        encoder_ids, decoder_ids = (ids, self._languages.decoder_ids) if self._has_encoder else ((), ids)
        source_length = self.subwords(source) + 1
        return Context(encoder_ids, decoder_ids, source_length, min(self.max_length, self._room_after(decoder_ids)))

    def warnings(self, sources: Sequence[str]) -> list[str]:
        unknown = self._tokenizer.unk_token_id
        if unknown is None or unknown in self._eos_ids:  # byte-level tokenizers lack no character
            return []
        count = sum(unknown in self._encode(source, add_special_tokens=False) for source in sources)
        warning = (
            f"{count:,} of {len(sources):,} sources hold characters that the model's vocabulary lacks; "
            f"it reads them as {self._tokenizer.unk_token}"
        )
        return [warning] if count else []

    def encode_output(self, source: str, text: str) -> tuple[int, ...]:
        """`text` as the model would have been trained to write it, without the forced tokens and with a stop."""
        if not self._has_encoder:
            newline = self._encode("\n", add_special_tokens=False)[-1:] if self._newline_ids else ()
            return (*self._continuation_ids(source, text), *(newline or self._eos_ids[:1]))
        return self._as_output(self._encode(text_target=text))

    def encode_pairs(self, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[list[int], tuple[int, ...]]]:
        """For training a sequence-to-sequence model: the tokens that a search would read, and those it would score."""
        texts = [self.prompted(source) for source in sources]
        encoded = self._tokenizer(texts, text_target=list(targets), verbose=False, return_attention_mask=False)
        return list(zip(encoded["input_ids"], map(self._as_output, map(tuple, encoded["labels"])), strict=True))

    @property
    def start_ids(self) -> tuple[int, ...]:
        return self._languages.decoder_ids

    def prompted(self, source: str) -> str:
        return self._languages.source_prefix + with_prompt(self._decoding.prompt, source)

    def source_offset(self) -> int:
        """Where the source starts in `prompted`."""
        return len(self._languages.source_prefix + self._decoding.prompt.partition("{source}")[0])

    def subwords(self, source: str) -> int:
        return len(self._encode(source, add_special_tokens=False))

    def _as_output(self, ids: tuple[int, ...]) -> tuple[int, ...]:
        forced = self._languages.decoder_ids[1:]
        ids = ids[len(forced) :] if ids[: len(forced)] == forced else ids
        end = max((place for place, token in enumerate(ids) if token in self._eos_ids), default=len(ids))
        return (*ids[:end], self.stop_ids[0])

    def decode(self, token_ids: Sequence[int]) -> str:
        if token_ids[-1] in self._eos_ids:
            return self._decode(token_ids[:-1])
        return self._decode(token_ids).partition("\n")[0].removesuffix("\r")

    def _source_ids(self, source: str) -> tuple[int, ...]:
        text = self.prompted(source)
        if not self._decoding.chat:
            return self._encode(text)
        message = {"role": "user", "content": text}
        chat = self._tokenizer.apply_chat_template([message], add_generation_prompt=True, tokenize=False)
        return self._encode(chat, add_special_tokens=False)

    def _continuation_ids(self, source: str, text: str) -> tuple[int, ...]:
        """After a prompt such as "German:", a language model starts its answer with a space."""
        prompt = with_prompt(self._decoding.prompt, source)
        if text and not self._decoding.chat and not prompt[-1].isspace():
            head, whole = (self._encode(part, add_special_tokens=False) for part in (prompt, f"{prompt} {text}"))
            if whole[: len(head)] == head:
                return whole[len(head) :]
        return self._encode(text, add_special_tokens=False)

    def _room_after(self, decoder_ids: Sequence[int]) -> int:
        return MAX_OUTPUT_LENGTH if self._positions is None else self._positions - len(decoder_ids) + 1

    def _find_newlines(self) -> list[int]:
        return [token for token in range(self._vocabulary) if "\n" in self._decode([token])]

    def _encode(self, text: str | None = None, **options: Any) -> tuple[int, ...]:
        return tuple(self._tokenizer(text, verbose=False, **options)["input_ids"])

    def _decode(self, token_ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(token_ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))
