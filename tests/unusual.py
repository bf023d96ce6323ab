"""Tiny random checkpoints whose conventions differ from the usual ones. The sentences are model-written."""

import io
import json

import numpy as np
import sentencepiece
import transformers

from tests.architectures import tiny_model
from tests.checkpoints import BOS, TOKENS, random_model, save_checkpoint, word_tokenizer

GERMAN = "sie sind müde"


def _pieces(folder, name, text):
    proto = io.BytesIO()
    options = dict(vocab_size=40, hard_vocab_limit=False, model_type="char", minloglevel=2)
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter([text]), model_writer=proto, **options)
    (folder / name).write_bytes(proto.getvalue())
    return str(folder / name)


def _table(folder, name, tokens):
    (folder / name).write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    return str(folder / name)


def _save(folder, model, tokenizer):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def two_vocabulary_marian(folder):
    """The source's padding id, 6, is a letter in the target's larger vocabulary."""
    source, target = ["</s>", "<unk>", *"▁abc", "<pad>"], ["</s>", "<unk>", *"▁sindemü", "<pad>"]
    spms = _pieces(folder, "source.spm", "a b c"), _pieces(folder, "target.spm", GERMAN)
    tables = _table(folder, "vocab.json", source), _table(folder, "target_vocab.json", target)
    sizes = dict(vocab_size=7, decoder_vocab_size=11, share_encoder_decoder_embeddings=False)
    model = random_model("marian", **sizes, pad_token_id=6, eos_token_id=0, decoder_start_token_id=10)
    model.generation_config.bad_words_ids = None
    return _save(folder, model, transformers.MarianTokenizer(*spms, *tables, separate_vocabs=True))


def two_vocabulary_fsmt(folder):
    """Its tokenizer would give German labels the ids of the English table."""
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    source, target = [*special, "a</w>", "b</w>", "c</w>"], [*special, "x</w>", "y</w>", "z", "c</w>", "b</w>"]
    tables = _table(folder, "vocab-src.json", source), _table(folder, "vocab-tgt.json", target)
    (folder / "merges.txt").write_text("q q 1\n")
    config = tiny_model("fsmt").config
    config.update(dict(src_vocab_size=7, tgt_vocab_size=9, pad_token_id=1, eos_token_id=2, decoder_start_token_id=2))
    config.update(dict(bos_token_id=0, init_std=0.3, forced_eos_token_id=None))
    transformers.set_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    return _save(folder, model, transformers.FSMTTokenizer(["en", "de"], *tables, str(folder / "merges.txt")))


def unforced_start(folder):
    model = random_model("bart")
    model.generation_config.forced_bos_token_id = None
    return _save(folder, model, word_tokenizer("<s> $A </s>"))


def padding_is_a_word(folder, family="llama"):
    return save_checkpoint(folder, family, pad_token_id=TOKENS.index("d"))


def chat(folder, template, tokens=TOKENS, **generation):
    model, tokenizer = random_model("llama"), word_tokenizer("<s> $A", tokens)
    tokenizer.chat_template = template
    model.generation_config.update(**generation)
    return _save(folder, model, tokenizer)


def with_generation(folder, family="t5", **settings):
    save_checkpoint(folder, family)
    path = folder / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return folder


def lora(model, scale=0.3, **options):
    """A PEFT model around `model`, with an adapter that changes its scores."""
    import peft

    targets = ["q", "v"] if model.config.model_type == "t5" else ["q_proj", "v_proj"]
    options = dict(r=2, target_modules=targets, init_lora_weights=False) | options
    adapted = peft.get_peft_model(model, peft.LoraConfig(**options))
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            weight.data.mul_(scale)
    return adapted.eval()


def with_adapter(folder):
    save_checkpoint(folder, "llama")
    lora(random_model("llama")).save_pretrained(folder)
    return folder


TURNS = "{% for m in messages %}" + TOKENS[BOS] + " {{ m.content }} h {% endfor %}"  # a turn ends with "h"


WHISPER_TOKENS = [
    "Ġ",
    "a",
    "b",
    "c",
    "Ġa",
    "Ġb",
    "<|endoftext|>",
    "<|startoftranscript|>",
    "<|en|>",
    "<|zh|>",
    "<|de|>",
]
WHISPER_TOKENS += ["<|translate|>", "<|transcribe|>", "<|notimestamps|>", "<|0.00|>"]


def whisper(folder, **generation):
    """It hears one second."""
    ids = {token: index for index, token in enumerate(WHISPER_TOKENS)}
    tokenizer = transformers.WhisperTokenizer(vocab=ids, merges=[("Ġ", "a"), ("Ġ", "b")])
    tokenizer.add_tokens(WHISPER_TOKENS[7:], special_tokens=True)
    sizes = dict(vocab_size=len(ids), num_mel_bins=8, max_source_positions=50, max_target_positions=24)
    special = dict(pad_token_id=6, bos_token_id=6, eos_token_id=6, decoder_start_token_id=7)
    model = random_model("whisper", **sizes, **special)
    model.generation_config = transformers.GenerationConfig(
        **special | dict(suppress_tokens=[3, 7, 11, 12], begin_suppress_tokens=[0, 6]) | generation
    )
    extractor = transformers.WhisperFeatureExtractor(feature_size=8, chunk_length=1)
    return _save(folder, model, transformers.WhisperProcessor(extractor, tokenizer))


def tone(path, pitch=440, seconds=0.6, rate=16_000, channels=1):
    """An audio file in the format that its name ends in."""
    import soundfile

    time = np.arange(round(seconds * rate)) / rate
    wave = 0.4 * np.sin(2 * np.pi * pitch * time) * np.sin(np.pi * time / seconds)
    soundfile.write(path, np.stack([wave] * channels, axis=1), rate)
    return str(path)


def split_characters(folder, family="llama"):
    """Byte-level BPE with several tokenisations of most texts. Ã and © are the two bytes of é, and Ġ is a space."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    tokens = [*TOKENS[:4], "a", "b", "c", "Ġ", "Ã", "©", "ab", "Ã©", "aÃ", "Ġa"]
    merges = [("a", "b"), ("Ã", "©"), ("a", "Ã"), ("Ġ", "a")]
    core = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    names = dict(pad_token="<pad>", eos_token="</s>", unk_token="<unk>", bos_token="<s>")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names)
    return _save(folder, random_model(family, vocab_size=len(tokens)), tokenizer)
