"""Language codes of multilingual checkpoints. A wrong one gives fluent nonsense, so none is ever guessed."""

import copy
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from distsearch.records import Decoding, UserError

NLLB_CODE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")


@dataclass(frozen=True)
class Languages:
    """How one setup tells the model its languages."""

    tokenizer: Any  # adds the source's code
    decoder_ids: tuple[int, ...]  # the start token and those forced after it
    source_prefix: str = ""  # Marian reads the target's code at the head of the source


def choose_languages(tokenizer: Any, generation: Any, decoder_ids: tuple[int, ...], decoding: Decoding) -> Languages:
    """`decoder_ids` are what the checkpoint itself would start with."""
    if codes := _code_ids(tokenizer):
        return _with_code_tokens(tokenizer, generation, decoder_ids, decoding, codes)
    if decoding.source_lang not in (None, getattr(tokenizer, "source_lang", None)):
        raise UserError("this model takes no source language code: leave out --source-lang")
    targets = [token[2:-2] for token in getattr(tokenizer, "supported_language_codes", ())]
    in_prompt = re.match(r">>(\S+?)<<", decoding.prompt)
    if targets and in_prompt and decoding.target_lang is None:
        _checked(in_prompt[1], targets, "the prompt's language code")
    elif len(targets) > 1 or decoding.target_lang in targets:
        return Languages(tokenizer, decoder_ids, f">>{_checked(decoding.target_lang, targets, '--target-lang')}<< ")
    elif decoding.target_lang not in (None, getattr(tokenizer, "target_lang", None)):
        raise UserError("this model takes no target language code: leave out --target-lang")
    return Languages(tokenizer, decoder_ids)


def _with_code_tokens(
    tokenizer: Any, generation: Any, decoder_ids: tuple[int, ...], decoding: Decoding, codes: dict[str, int]
) -> Languages:
    # The tokenizers' own attributes fall back to English when nothing was saved.
    saved = tokenizer.init_kwargs
    started = (generation.forced_bos_token_id, generation.decoder_start_token_id)
    saved_target = next((code for code, token in codes.items() if token in started), saved.get("tgt_lang"))
    source = _checked(decoding.source_lang or saved.get("src_lang"), codes, "--source-lang")
    target = _checked(decoding.target_lang or saved_target, codes, "--target-lang")
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.src_lang, tokenizer.tgt_lang = source, target
    starts_with_code = type(tokenizer).__name__ == "MBartTokenizer"  # the 25-language mBART
    return Languages(tokenizer, (codes[target],) if starts_with_code else (decoder_ids[0], codes[target]))


def _code_ids(tokenizer: Any) -> dict[str, int]:
    if type(tokenizer).__name__ == "NllbTokenizer":
        return {code: token for code, token in tokenizer.get_added_vocab().items() if NLLB_CODE.fullmatch(code)}
    return dict(getattr(tokenizer, "lang_code_to_id", {}))


def _checked(code: str | None, valid: Collection[str], name: str) -> str:
    if code is None or code not in valid:
        problem = f"this multilingual model needs {name}" if code is None else f"{name} {code!r} is not this model's"
        raise UserError(f"{problem}; its codes are {', '.join(sorted(valid))}")
    return code
