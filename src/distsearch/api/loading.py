"""The ways to get a Searcher."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from distsearch.api.arguments import given_options
from distsearch.api.searcher import Searcher
from distsearch.records import Decoding, Tuning, UserError
from distsearch.records.options import declared, require_within

if TYPE_CHECKING:
    from distsearch.search.protocol import Model

ModelName = str | os.PathLike[str]


def load_model(model: ModelName | Sequence[ModelName], **options: Any) -> Searcher:
    """Load a Hugging Face name, a folder or an s3:// prefix, or a list of those as an ensemble.

    `options` are job keys such as `prompt` and `device`.
    """
    from distsearch.runs.checkpoints import fetch_model
    from distsearch.runs.clips import Clips

    decoding, tuning = _settings(options)
    names = [model] if isinstance(model, str | os.PathLike) else model
    if not (folders := [fetch_model(os.fspath(name)).folder for name in names]):
        raise UserError("load_model needs at least one model")

    from distsearch.engines.assembly import LoadedModel
    from distsearch.models.weights.devices import configure_torch
    from distsearch.models.weights.threads import THREADS

    with THREADS.borrowed():
        bound = LoadedModel(folders, decoding, tuning, preflight=[]).bind(decoding, Clips())

    @contextmanager
    def use_model() -> Iterator["Model"]:
        with THREADS.borrowed():
            configure_torch(bound.device, decoding.dtype, tuning.threads)
            yield bound

    return Searcher(use_model, decoding, tuning)


def wrap_model(model: Any, tokenizer: Any = None, **options: Any) -> Searcher:
    """Search a `transformers` model that is already in memory, given with its tokenizer, or a `CustomModel`.

    A PEFT model will do, and Whisper comes with its processor. The model keeps its device and number type.
    It may go on training between searches.
    """
    if refused := sorted(options.keys() & {"device", "dtype"}):
        raise UserError(f"a wrapped model keeps its own {refused[0]}: convert it first, with model.to(...)")
    decoding, tuning = _settings(options)

    from distsearch.models.custom import bind_custom
    from distsearch.models.live import LiveCheckpoint, evaluating
    from distsearch.models.weights.devices import configure_torch
    from distsearch.models.weights.threads import THREADS
    from distsearch.runs.clips import Clips

    if hasattr(model, "next_logits"):
        bound = bind_custom(model, decoding)

        @contextmanager
        def use_custom() -> Iterator["Model"]:
            with THREADS.borrowed(), evaluating(model):
                configure_torch(bound.device, decoding.dtype, tuning.threads)
                yield bound

        return Searcher(use_custom, decoding, tuning)
    if tokenizer is None or not hasattr(model, "generation_config"):
        raise UserError("wrap_model takes a generating transformers model and its tokenizer, or a CustomModel")
    return Searcher(LiveCheckpoint(model, tokenizer, decoding, tuning.threads, Clips().read).use, decoding, tuning)


def harness_model(model: ModelName, *, max_length: int | None = None, **options: Any) -> Any:
    """An `lm_eval.api.model.LM`. As in the harness, `max_length` counts a prompt and its continuation together.

    `options` are `dtype`, `chat_option`, and the job keys that say how an engine uses its machine.
    """
    from distsearch.runs.checkpoints import fetch_model

    known = ["dtype", "chat_option", *declared(Tuning)]
    if unknown := sorted(options.keys() - known):
        raise UserError(f"the harness's tasks decide {unknown[0]}; the options are max_length, {', '.join(known)}")
    if not isinstance(model, str | os.PathLike):
        raise UserError("harness_model takes one model: a Hugging Face name, a folder or an s3:// prefix")
    require_within("max_length", max_length, 2)
    if not find_spec("lm_eval"):
        raise UserError("harness_model needs lm-eval: pip install 'distsearch[harness]'")
    from distsearch.api.harness import HarnessModel

    return HarnessModel(fetch_model(os.fspath(model)).folder, os.fspath(model), *_settings(options), max_length)


def _settings(options: dict[str, Any]) -> tuple[Decoding, Tuning]:
    given = given_options(options, Decoding, Tuning)
    decoding = given.build(Decoding)
    if given.line_files(decoding).choices:
        raise UserError("that file has choices for each line; pass those to search(..., choices=[[...], ...])")
    return decoding, given.build(Tuning)
