"""Refusing what cannot work. A run's driver needs only this, and need not wait for model code to be imported."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from distsearch.constraints.notices import line_notices
from distsearch.models.text.ensemble_codec import joint_codec
from distsearch.models.text.speech import codec_for
from distsearch.models.weights.loading import quietly
from distsearch.records import Decoding, Task, UserError
from distsearch.records.errors import first_line
from distsearch.records.memory import is_out_of_memory


def preflight_members(
    text_sides: Sequence[tuple[Any, Any, Any]], decoding: Decoding, sources: Sequence[str], tasks: Sequence[Task] = ()
) -> list[str]:
    """The warnings for one model or an ensemble, given what `load_text_side` returns for each."""
    codecs = []
    for number, (tokenizer, config, generation) in enumerate(text_sides, 1):
        try:
            with trying(config):
                codecs.append(codec_for(tokenizer, config, generation, decoding))
        except UserError as error:
            if len(text_sides) == 1:
                raise
            raise UserError(f"model {number} of the ensemble: {error}") from error
    codec = joint_codec(codecs)
    return [*codec.notices, *codec.warnings(sources), *line_notices(decoding, tasks, codec.spelling, codec.max_length)]


@contextmanager
def trying(config: Any) -> Iterator[None]:
    """A model or tokenizer that cannot handle a few tokens is refused in one line."""
    try:
        with quietly(), torch.inference_mode():
            yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # each architecture fails in its own way
        if is_out_of_memory(error):
            raise
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise UserError(f"this {config.model_type} model fails on a short text ({cause})") from error
