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

    tokenizer: Any  # adds the codes to sources and labels
    code_ids: frozenset[int] = frozenset()  # of all its languages
    target_id: int | None = None
    source_prefix: str = ""  # Marian reads the target's code at the head of the source


def choose_languages(tokenizer: Any, generation: Any, decoding: Decoding) -> Languages:
    if codes := _code_ids(tokenizer):
        return _with_code_tokens(tokenizer, generation, decoding, codes)
    if decoding.source_lang not in (None, getattr(tokenizer, "source_lang", getattr(tokenizer, "src_lang", None))):
        raise UserError("this model takes no source language code: leave out --source-lang")
    targets = [token[2:-2] for token in getattr(tokenizer, "supported_language_codes", ())]
    in_prompt = re.match(r">>(\S+?)<<", decoding.prompt)
    if targets and in_prompt and decoding.target_lang is None:
        checked_code(in_prompt[1], targets, "the prompt's language code")
    elif len(targets) > 1 or decoding.target_lang in targets:
        return Languages(
            tokenizer, source_prefix=f">>{checked_code(decoding.target_lang, targets, '--target-lang')}<< "
        )
    elif decoding.target_lang not in (None, getattr(tokenizer, "target_lang", getattr(tokenizer, "tgt_lang", None))):
        raise UserError("this model takes no target language code: leave out --target-lang")
    return Languages(tokenizer)


def _with_code_tokens(tokenizer: Any, generation: Any, decoding: Decoding, codes: dict[str, int]) -> Languages:
    # The tokenizers' own attributes fall back to English when nothing was saved.
    saved = {key: getattr(tokenizer, key) for key in ("src_lang", "tgt_lang") if tokenizer.init_kwargs.get(key)}
    started = (generation.forced_bos_token_id, generation.decoder_start_token_id)
    saved_target = next((code for code, token in codes.items() if token in started), saved.get("tgt_lang"))
    source = checked_code(decoding.source_lang or saved.get("src_lang"), codes, "--source-lang")
    target = checked_code(decoding.target_lang or saved_target, codes, "--target-lang")
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.src_lang, tokenizer.tgt_lang = source, target
    return Languages(tokenizer, frozenset(codes.values()), codes[target])


def _code_ids(tokenizer: Any) -> dict[str, int]:
    if hasattr(tokenizer, "lang_code_to_id") or not hasattr(tokenizer, "set_tgt_lang_special_tokens"):
        return dict(getattr(tokenizer, "lang_code_to_id", {}))
    # NLLB's tokenizer keeps no table: its codes are among the added tokens.
    return {code: token for code, token in tokenizer.get_added_vocab().items() if NLLB_CODE.fullmatch(code)}


def checked_code(code: str | None, valid: Collection[str], name: str) -> str:
    if code is None or code not in valid:
        problem = f"this multilingual model needs {name}" if code is None else f"{name} {code!r} is not this model's"
        raise UserError(f"{problem}; its codes are {', '.join(sorted(valid))}")
    return code
