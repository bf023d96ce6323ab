"""Reading a `transformers` folder, with each thing that can go wrong as one plain line."""

import copy
import json
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from distsearch.models.sizes import is_speech
from distsearch.records import UserError
from distsearch.records.errors import first_line

ADAPTER_CONFIG = "adapter_config.json"


def load_text_side(folder: str | Path) -> tuple[Any, Any, Any]:
    """The tokenizer, config and generation config: all that a `TextCodec` needs."""
    with _reading(folder):
        config = _config(folder)
        tokenizer = _tokenizer(folder)
        if (saved := Path(folder, "generation_config.json")).exists():
            generation = transformers.GenerationConfig.from_pretrained(folder)
            stated = json.loads(saved.read_bytes())
        else:
            generation = transformers.GenerationConfig.from_pretrained(folder, "config.json", _from_model_config=True)
            stated = {"forced_decoder_ids": getattr(config, "forced_decoder_ids", None)}
    # transformers may drop the keys that it does not know, and the user should hear that those are ignored.
    vars(generation).update(stated | vars(generation))
    return tokenizer, config, generation


def load_tokenizer(folder: str | Path) -> Any:
    with _reading(folder):
        return _tokenizer(folder)


def load_weights(folder: str | Path, dtype: str, **options: Any) -> Any:
    with _reading(folder), _without_adapter(folder) as base:
        config = _config(folder)
        weights = torch.float32 if dtype == "tf32" else getattr(torch, dtype)
        model, report = auto_class(config).from_pretrained(base, dtype=weights, output_loading_info=True, **options)
        missing = sorted(report["missing_keys"])
        if has_adapter(folder) and not missing:
            missing = sorted(model.load_adapter(str(folder)).missing_keys)
    if missing:
        # transformers would fill them with random numbers, and every proof would be about those.
        raise UserError(f"the checkpoint in {folder} lacks {len(missing)} of its model's weights, such as {missing[0]}")
    _own_tensors(model)
    return model


def _own_tensors(model: Any) -> None:
    """Loaded tensors are mapped to their files, so they would change if those were written over."""
    copies: dict[int, Any] = {}
    for weight in model.parameters():
        if type(weight) is torch.nn.Parameter and weight.is_cpu:
            weight.data, copies[id(weight)] = weight.data.clone(), weight  # one at a time, so memory never doubles
    for module in model.modules():
        for table in (module._parameters, module._buffers):
            # Quantised weights have classes of their own, which hold more tensors.
            table.update({name: copy.deepcopy(tensor, copies) for name, tensor in table.items()})


def auto_class(config: Any) -> Any:
    if is_speech(config):
        return transformers.AutoModelForSpeechSeq2Seq
    return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM


def has_adapter(folder: str | Path) -> bool:
    return Path(folder, ADAPTER_CONFIG).exists()


@contextmanager
def _without_adapter(folder: str | Path) -> Iterator[str | Path]:
    """Loaded together with an adapter, a model no longer reports which of its own weights are missing."""
    if not has_adapter(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as base:
        for path in Path(folder).absolute().iterdir():
            if path.name != ADAPTER_CONFIG:
                Path(base, path.name).symlink_to(path)
        yield base


def _config(folder: str | Path) -> Any:
    if has_adapter(folder) and not find_spec("peft"):
        raise UserError(f"the checkpoint in {folder} has an adapter, which needs PEFT: pip install peft")
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config.is_encoder_decoder:
        writes_text = config.model_type in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
    else:
        fills_masks = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        is_causal = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        writes_text = is_causal and (not fills_masks or getattr(config, "is_decoder", False))
    if not writes_text and not is_speech(config):
        raise UserError(
            f"a {config.model_type} model does not turn text into text: "
            "use a sequence-to-sequence or causal language model, or Whisper"
        )
    return config


def _tokenizer(folder: str | Path) -> Any:
    """For Whisper, the processor, which holds the tokenizer and the feature extractor."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # Given no files, transformers builds an empty tokenizer that reads every word as unknown.
    files = {*tokenizer.vocab_files_names.values(), "tokenizer.json"}
    if tokenizer.vocab_files_names and not any(Path(folder, name).exists() for name in files):
        raise UserError(f"the checkpoint in {folder} has no tokenizer: save it there with tokenizer.save_pretrained")
    if isinstance(tokenizer, transformers.WhisperTokenizer):
        return transformers.WhisperProcessor(transformers.WhisperFeatureExtractor.from_pretrained(folder), tokenizer)
    return tokenizer


@contextmanager
def quietly() -> Iterator[None]:
    """Keeps the warnings and progress bars of `transformers` from the user."""
    settings = transformers.utils.logging
    verbosity, bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        settings.set_verbosity(verbosity)
        if bars:
            settings.enable_progress_bar()


@contextmanager
def _reading(folder: str | Path) -> Iterator[None]:
    """Names the folder in whatever `transformers` raises."""
    try:
        with quietly():
            yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # the loaders raise a dozen types for a damaged folder
        raise UserError(f"cannot load the model in {folder}: {first_line(error)}") from error
