"""Which setups meant something else under an earlier release. Their records must not be mixed with today's."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path

from distsearch.constraints.constraint import Pattern
from distsearch.records import Decoding, Searches, UserError
from distsearch.records.fields import REFERENCE, filled_prompt, names_in
from distsearch.runs.model_files import CONFIG

CONVENTIONS = 3  # raise it when a correction changes some setup's prompt or search space
OF_0_2_0 = 2

# What the library that 0.2.0 used reads as `re` does. Their classes, such as \w, and their case folding differ.
_READ_ALIKE = re.compile(r"(?:[^\\{(]|\\[ntr]|\\[^\w<>]|\{\d+(?:,\d*)?\}|\{reference\}|\((?!\?)|\(\?(?::|s[:)]|P<))*+")


def changed_meaning(decoding: Decoding, searches: Searches, reference_logprobs: bool) -> str | None:
    """What 0.2.0 did differently with these settings, whatever the model is."""
    if decoding.json_schema is not None:
        return "let only JSON of a fixed form match a schema"
    if decoding.pattern is not None:
        try:
            can_wait = _READ_ALIKE.fullmatch(decoding.pattern) and Pattern(decoding.pattern).can_wait
        except UserError:
            can_wait = None
        if can_wait is None:
            return "did not read its pattern as Python's re does"
        if can_wait and searches.beams:
            return "let its beams put off a match"
    if decoding.open_ended and reference_logprobs:
        return "scored open-ended references with a stop token"
    if REFERENCE in names_in(decoding.prompt, None):
        return "left {reference} in a prompt as it was"
    return None


def changed_by_model(decoding: Decoding, sources: Sequence[str], model_folders: Sequence[Path]) -> str | None:
    """What 0.2.0 did differently with these models."""
    prompts = (filled_prompt(decoding.prompt, source, {}) for source in sources if source.strip())
    has_trailing_spaces = not decoding.chat and any(prompt.endswith(" ") for prompt in prompts)
    for folder in model_folders:
        config, *saved = (json.loads(path.read_bytes()) for name in CONFIG if (path := folder / name).exists())
        if has_trailing_spaces and not config.get("is_encoder_decoder"):
            return "kept the spaces at the end of its prompts"
        generation = saved[0] if saved else config
        biases = generation.get("sequence_bias")
        banned = [word for word, bias in biases if bias == -math.inf] if isinstance(biases, list) else []
        if any(len(word) > 1 for word in [*banned, *(generation.get("bad_words_ids") or ())]):
            return "ignored its model's bad words of several tokens"
    return None


def takes_no_more(difference: str) -> str:
    return (
        f"An earlier release searched this setup, and {difference}, so it takes no more "
        "records. `distsearch verify` checks those that it has. For more, use a new output or setup name."
    )
