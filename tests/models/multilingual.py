"""Tiny checkpoints of the multilingual families, each with its own tokenizer class."""

import io
import json

import sentencepiece
import transformers

from tests.checkpoints import WORDS, random_model

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
PIECES = [*SPECIAL, "▁", *WORDS, *(f"▁{word}" for word in WORDS)]


def write_vocabulary(folder, extra=()):
    proto = io.BytesIO()
    options = dict(vocab_size=20, hard_vocab_limit=False, minloglevel=2)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([" ".join(WORDS)] * 9), model_writer=proto, **options
    )
    (folder / "pieces.model").write_bytes(proto.getvalue())
    (folder / "pieces.json").write_text(json.dumps({piece: index for index, piece in enumerate([*PIECES, *extra])}))
    return str(folder / "pieces.json"), str(folder / "pieces.model")


def save(folder, kind, **saved):
    if kind == "nllb":
        vocabulary = {piece: index for index, piece in enumerate(PIECES)}
        merges = [("▁", word) for word in WORDS]
        codes = ["eng_Latn", "deu_Latn", "fra_Latn"]
        tokenizer = transformers.NllbTokenizer(vocabulary, merges, additional_special_tokens=codes, **saved)
    elif kind == "m2m":
        tokenizer = transformers.M2M100Tokenizer(*write_vocabulary(folder), **saved)
    elif kind == "marian":
        vocabulary, pieces = write_vocabulary(folder, [">>deu<<", ">>fra<<"])
        tokenizer = transformers.MarianTokenizer(pieces, pieces, vocabulary, **saved)
    else:
        tokenizer_class = transformers.MBartTokenizer if kind == "mbart" else transformers.MBart50Tokenizer
        codes = transformers.models.mbart50.tokenization_mbart50.FAIRSEQ_LANGUAGE_CODES
        tokenizer = tokenizer_class(vocab=[(piece, -1.0) for piece in (*PIECES, *codes, "<mask>")], **saved)
    family = {"nllb": "m2m_100", "m2m": "m2m_100", "mbart50": "mbart"}.get(kind, kind)
    ids = dict(pad_token_id=1, eos_token_id=2, bos_token_id=0, decoder_start_token_id=1 if kind == "marian" else 2)
    model = random_model(family, vocab_size=len(tokenizer) + 110, **ids)
    model.generation_config.bad_words_ids = None
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer
