"""What is measured: a checkpoint with real sentences, or random weights at the size of a real checkpoint."""

import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from distsearch.corpus import read_lines
from distsearch.models import Checkpoint
from distsearch.models.weights.devices import choose_device, configure_torch
from distsearch.records import Decoding, Searches, Task, Tuning
from distsearch.search.engine import Engine

RANDOM = "random:"
RANDOM_ENTROPY = 0.8  # nats a token, about that of a translation model


def _t5(vocab_size, d_model, d_ff, layers, heads, **more):
    return dict(vocab_size=vocab_size, d_model=d_model, d_ff=d_ff, num_layers=layers, num_heads=heads, **more)


def _bart(vocab_size, d_model, layers):
    sizes = dict(layers=layers, attention_heads=d_model // 64, ffn_dim=4 * d_model)
    both = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    return dict(vocab_size=vocab_size, d_model=d_model, **both)


def _llama(vocab_size, hidden_size, intermediate_size, layers, heads, shared):
    sizes = dict(num_hidden_layers=layers, num_attention_heads=heads, num_key_value_heads=shared)
    return dict(vocab_size=vocab_size, hidden_size=hidden_size, intermediate_size=intermediate_size, **sizes)


SHAPES = {
    "t5-small": ("t5", _t5(32_128, 512, 2048, 6, 8)),
    "mt5-small": ("mt5", _t5(250_112, 512, 1024, 8, 6)),
    "byt5-small": ("t5", _t5(384, 1472, 3584, 12, 6, num_decoder_layers=4, feed_forward_proj="gated-gelu")),
    "opus-mt": ("marian", _bart(58_101, 512, 6) | dict(activation_function="swish")),
    "bart-large": ("bart", _bart(50_265, 1024, 12)),
    "mbart-large": ("mbart", _bart(250_054, 1024, 12)),
    "nllb-600m": ("m2m_100", _bart(256_206, 1024, 12)),
    "smollm2-135m": ("llama", _llama(49_152, 576, 1536, 30, 9, 3)),
    "qwen2.5-0.5b": ("qwen2", _llama(151_936, 896, 4864, 24, 14, 2)),
    "gpt2": ("gpt2", dict(vocab_size=50_257, n_embd=768, n_layer=12, n_head=12)),
    "pythia-160m": ("gpt_neox", _llama(50_304, 768, 3072, 12, 12, 12)),
    "gemma3-270m": ("gemma3_text", _llama(262_144, 640, 2048, 18, 4, 1) | dict(head_dim=256, sliding_window=512)),
    "opt-125m": ("opt", dict(vocab_size=50_272, hidden_size=768, ffn_dim=3072, num_hidden_layers=12)),
    "granite-135m": (
        "granite",
        _llama(49_152, 576, 1536, 30, 9, 3) | dict(residual_multiplier=0.22),
    ),  # SmolLM2's shape
    # With all 24 random layers, the check at loading refuses the model, probably since they magnify rounding.
    "mamba-130m-4-layers": ("mamba", dict(vocab_size=50_280, hidden_size=768, num_hidden_layers=4)),
    "llama-3-8b": ("llama", _llama(128_256, 4096, 14_336, 32, 32, 8)),  # for a GPU
    # Whole, these would not fit several times into a small machine's memory.
    "olmo2-1b-4-layers": ("olmo2", _llama(100_352, 2048, 8192, 4, 16, 16)),
    "qwen3-30b-a3b-1-layer": ("qwen3_moe", _llama(151_936, 2048, 6144, 1, 32, 4) | dict(head_dim=128)),
    "gemma4-e2b-5-layers": ("gemma4_text", _llama(262_144, 1536, 6144, 5, 8, 1)),
    "qwen3.5-0.8b-4-layers": ("qwen3_5_text", _llama(248_320, 1024, 3584, 4, 8, 2) | dict(linear_num_value_heads=16)),
    "gemma2-2b-4-layers": ("gemma2", _llama(256_000, 2304, 9216, 4, 8, 4) | dict(head_dim=256)),
    "phi3-mini-4-layers": ("phi3", _llama(32_064, 3072, 8192, 4, 32, 32) | dict(sliding_window=2047)),
}


@dataclass
class Subject:
    name: str
    model: Any
    tokenizer: Any
    sources: list[str]
    decoding: Decoding
    tuning: Tuning
    folder: Path | None = None

    def __post_init__(self):
        configure_torch(self.model.device, self.decoding.dtype, self.tuning.threads)
        self.checkpoint = Checkpoint(self.model, self.tokenizer, self.decoding.dtype)

    def engine(self, **rules):
        decoding = replace(self.decoding, **rules)
        return Engine(self.checkpoint.bind(decoding), decoding, self.tuning)

    def job(self, count, **searches):
        """In plain values, for `contender.start`."""
        return self.folder, self.decoding.prompt, torch.get_num_threads(), self.sources[:count], searches

    def tasks(self, count, **searches):
        lines = enumerate(self.sources[:count], 1)
        return [Task(line=line, source=source, searches=Searches(**searches)) for line, source in lines]


def load_subject(name, source, decoding, tuning):
    device = choose_device(tuning.device)
    weights = torch.float32 if decoding.dtype == "tf32" else getattr(torch, decoding.dtype)
    if name.startswith(RANDOM):
        model, tokenizer, sources = random_model(name.removeprefix(RANDOM), device, weights)
        return Subject(name, model, tokenizer, sources, replace(decoding, prompt=""), tuning)
    from distsearch.runs.checkpoints import fetch_model  # a bare GPU host may lack what this imports

    folder = fetch_model(name).folder
    model = _loader(transformers.AutoConfig.from_pretrained(folder)).from_pretrained(folder, dtype=weights).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return Subject(name, model, tokenizer, read_lines(source), decoding, tuning, folder)


def _loader(config):
    return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM


@torch.no_grad()
def random_model(shape, device, dtype=torch.float32):
    model_type, sizes = SHAPES[shape]
    ids = dict(pad_token_id=0, eos_token_id=1, bos_token_id=0, decoder_start_token_id=1)
    config = transformers.AutoConfig.for_model(model_type, **sizes, **ids, tie_word_embeddings=False)
    torch.manual_seed(0)
    with device:
        model = _loader(config).from_config(config, dtype=dtype).eval()
    _sharpen(model)

    names = {"<pad>": 0} | {str(token): token for token in range(1, config.vocab_size)}
    core = Tokenizer(models.WordLevel(names, unk_token="2"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core)
    draw = random.Random(0)
    lengths = [draw.randint(10, 60) for _ in range(2000)]  # as news sentences have
    sources = [" ".join(str(draw.randrange(3, config.vocab_size)) for _ in range(length)) for length in lengths]
    return model, tokenizer, sources


def _sharpen(model):
    """Untrained outputs are nearly uniform, which would keep every search at depth 1, where attention costs nothing."""
    head = model.get_output_embeddings()
    # Small at first, since a soft cap would flatten large logits and hide their scale.
    head.weight = torch.nn.Parameter(torch.randn_like(head.weight) / head.weight.shape[1] ** 0.5)
    ids = torch.randint(3, model.config.vocab_size, (8, 16), device=model.device)
    logits = model(input_ids=ids, **{"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}).logits
    scale = 3 / logits.std()
    while torch.distributions.Categorical(logits=logits.float() * scale).entropy().mean() > RANDOM_ENTROPY:
        scale *= 1.1
    head.weight *= scale
