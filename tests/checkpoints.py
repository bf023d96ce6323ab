"""Tiny random checkpoints of every family, small enough to enumerate."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from distsearch.models.weights.loading import auto_class

WORDS = list("abcdefgh")
PAD, EOS, UNK, BOS = range(4)
TOKENS = ["<pad>", "</s>", "<unk>", "<s>", *WORDS]

_T5 = dict(d_model=16, d_kv=6, d_ff=24, num_layers=2, num_heads=2, decoder_start_token_id=PAD)
_BART = dict(
    d_model=16,
    encoder_layers=1,
    decoder_layers=2,
    encoder_attention_heads=2,
    decoder_attention_heads=4,
    encoder_ffn_dim=24,
    decoder_ffn_dim=24,
    max_position_embeddings=48,
    decoder_start_token_id=EOS,
)
_LLAMA = dict(
    hidden_size=16,
    intermediate_size=24,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    max_position_embeddings=48,
)
_GEMMA = _LLAMA | dict(head_dim=8, query_pre_attn_scalar=5, sliding_window=5, final_logit_softcapping=3.0)
_DELTA = dict(linear_key_head_dim=4, linear_value_head_dim=6, linear_num_key_heads=2, linear_num_value_heads=2)
# name: (model type, config). T5 has two logits more than its tokenizer has tokens, as the real ones have 28.
FAST = {
    "t5": ("t5", _T5 | dict(vocab_size=len(TOKENS) + 2)),
    "t5-gated": ("t5", _T5 | dict(feed_forward_proj="gated-gelu", tie_word_embeddings=False)),
    "mt5": ("mt5", _T5),
    "marian": ("marian", _BART | dict(decoder_start_token_id=PAD, scale_embedding=True, activation_function="swish")),
    "bart": ("bart", _BART),
    "mbart": ("mbart", _BART | dict(scale_embedding=True)),
    "m2m_100": ("m2m_100", _BART),
    "llama": ("llama", _LLAMA),
    "mistral": ("mistral", _LLAMA),
    "qwen2": ("qwen2", _LLAMA),
    "qwen3": ("qwen3", _LLAMA | dict(head_dim=8, use_sliding_window=True, sliding_window=4, max_window_layers=1)),
    "gpt2": ("gpt2", dict(n_embd=16, n_layer=2, n_head=2, n_positions=48, scale_attn_by_inverse_layer_idx=True)),
    "gpt_neox": ("gpt_neox", _LLAMA | dict(num_attention_heads=2, rotary_pct=0.5)),
    "gemma2": ("gemma2", _GEMMA | dict(attn_logit_softcapping=0.7)),
    "gemma3": ("gemma3_text", _GEMMA | dict(layer_types=["sliding_attention", "full_attention"])),
    "phi3": ("phi3", _LLAMA | dict(num_attention_heads=2, partial_rotary_factor=0.5, sliding_window=13)),
    "opt": ("opt", _LLAMA | dict(ffn_dim=24, word_embed_proj_dim=16)),
    "pegasus": ("pegasus", _BART),
    "jamba": ("jamba", _LLAMA | dict(attn_layer_period=2, attn_layer_offset=1, num_experts=2, mamba_d_state=4)),
    "qwen3_5": ("qwen3_5_text", _LLAMA | _DELTA | dict(head_dim=8, layer_types=["linear_attention", "full_attention"])),
}
GENERIC = {
    "bloom": ("bloom", dict(hidden_size=16, n_layer=2, n_head=2)),
    "mvp": ("mvp", _BART),
}
FAMILIES = FAST | GENERIC


def word_tokenizer(template="$A </s>", tokens=TOKENS):
    core = Tokenizer(models.WordLevel({token: index for index, token in enumerate(tokens)}, unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.post_processor = processors.TemplateProcessing(single=template, special_tokens=[("</s>", EOS), ("<s>", BOS)])
    names = dict(pad_token="<pad>", eos_token="</s>", unk_token="<unk>", bos_token="<s>")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names)


def random_model(family, seed=0, **overrides):
    model_type, settings = (FAMILIES | {"whisper": ("whisper", _BART)})[family]
    common = dict(vocab_size=len(TOKENS), pad_token_id=PAD, eos_token_id=EOS, bos_token_id=BOS)
    config = transformers.AutoConfig.for_model(model_type, **common | settings | overrides)
    torch.manual_seed(seed)
    model = auto_class(config).from_config(config).eval()
    # Freshly initialised, norms are 1, biases 0 and outputs nearly uniform, which would hide a wrong weight map.
    with torch.no_grad():
        for weight in model.parameters():
            if weight.requires_grad:
                weight.add_(torch.randn_like(weight) * 0.25)
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias.normal_()
    if family == "marian":
        model.generation_config.bad_words_ids = [[config.pad_token_id]]
    if family == "bart":
        model.generation_config.forced_bos_token_id = BOS
    return model


def tokenizer_for(family, model):
    return word_tokenizer(
        {"bart": "<s> $A </s>"}.get(family, "$A </s>" if model.config.is_encoder_decoder else "<s> $A")
    )


def save_checkpoint(folder, family="t5", seed=0, **overrides):
    model = random_model(family, seed, **overrides)
    model.save_pretrained(folder)
    tokenizer_for(family, model).save_pretrained(folder)
    return folder
