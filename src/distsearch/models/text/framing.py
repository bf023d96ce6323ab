"""The tokens around an output's text, as a sequence-to-sequence checkpoint was trained to see and write them.

In training, the tokenizer puts special tokens around the labels, and the model shifts them to make its decoder's input.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from distsearch.models.text.generation import listed_ids
from distsearch.models.text.languages import Languages
from distsearch.models.text.vocabulary import Ids, OutputVocabulary
from distsearch.records import UserError


@dataclass(frozen=True)
class Frame:
    start: Ids = ()  # context: the decoder's first token, and those forced after it
    opening: Ids = ()  # what the model itself writes before the text; scored, but not shown
    end: int | None = None  # the token that closes the labels, if any does
    label_margins: tuple[int, int] = (0, 0)  # how many tokens stand before and after the text in labels
    warnings: tuple[str, ...] = ()


def frame_of(vocabulary: OutputVocabulary, config: Any, generation: Any, languages: Languages) -> Frame:
    head, tail = _label_margins(vocabulary)
    configured = listed_ids(generation.decoder_start_token_id, generation.bos_token_id)[:1]
    last_label = tail[-1:] or listed_ids(generation.eos_token_id, vocabulary.tokenizer.eos_token_id)[:1]
    first = next((t for t in (*_first_in_training(config, last_label), *configured) if vocabulary.can_write(t)), None)
    if first is None:
        raise UserError("the checkpoint names no first decoder token: set decoder_start_token_id in its config")

    # The user chooses the language, so labels are context up to its code. A code in the config only names the default.
    forced = head[: head.index(languages.target_id) + 1] if languages.target_id in head else ()
    in_config = tuple(listed_ids(generation.forced_bos_token_id))
    if not forced and languages.code_ids.isdisjoint(in_config):
        forced = in_config
    opening = head[len(forced) :] if head[: len(forced)] == forced else head

    warnings = []
    if configured != [first] and first not in languages.code_ids and configured:
        warnings.append(
            f"outputs start from {vocabulary.name(first)}, as in training; "
            f"`generate` would start them from {vocabulary.name(configured[0])}"
        )
    if in_config and not forced and first not in languages.code_ids:
        warnings.append(
            "the generation config forces a language code first, but the tokenizer's labels end with it, so none is "
            "forced; if the model was trained with the code first, save its tokenizer with legacy_behaviour=False"
        )
    return Frame((first, *forced), opening, tail[0] if tail else None, (len(head), len(tail)), tuple(warnings))


def _label_margins(vocabulary: OutputVocabulary) -> tuple[Ids, Ids]:
    sample = [" ".join(vocabulary.sample_words)]
    (labels,), (text,) = vocabulary.labels(sample), vocabulary.labels(sample, special_tokens=False)
    for start in range(len(labels) - len(text) + 1):
        if labels[start : start + len(text)] == text:
            return labels[:start], labels[start + len(text) :]
    raise UserError("the tokenizer's labels do not hold the tokens of their text, so an output's start is unknown")


def _first_in_training(config: Any, last_label: Ids | list[int]) -> list[int]:
    """Most models put a fixed token in front of their labels. mBART and its kin move the last label there."""
    with suppress(Exception):  # the class has no such method, or the config lacks what it needs
        model_class: Any = transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING[type(config)]
        weightless = model_class.__new__(model_class)
        torch.nn.Module.__init__(weightless)
        weightless.config = config
        stand_in = 2**30  # for the last label; a real id might also be the fixed token or the padding
        first = int(weightless.prepare_decoder_input_ids_from_labels(torch.tensor([[stand_in + 1, stand_in]]))[0, 0])
        return list(last_label) if first == stand_in else [first]
    return listed_ids(getattr(config, "decoder_start_token_id", None))[:1]
