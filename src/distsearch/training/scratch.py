"""An untrained model and its vocabulary, as a `transformers` folder."""

import heapq
import json
import logging
import shutil
from itertools import chain
from pathlib import Path
from typing import Any

import sentencepiece
import transformers

from distsearch.corpus import lot
from distsearch.models.weights.loading import load_tokenizer
from distsearch.records import UserError
from distsearch.records.settings import MAX_OUTPUT_LENGTH
from distsearch.runs.checkpoints import fetch_model
from distsearch.training.pairs import read_pairs
from distsearch.training.recipe import SHAPES, Recipe

log = logging.getLogger(__name__)

MAX_VOCABULARY_PAIRS = 1_000_000


def write_untrained(recipe: Recipe, folder: Path) -> None:
    tokenizer = _tokenizer(recipe, folder / "vocabulary")
    if tokenizer.eos_token_id is None or tokenizer.pad_token_id in (None, tokenizer.eos_token_id):
        raise UserError(f"the vocabulary {recipe.vocabulary} needs separate padding and end-of-sentence tokens")
    shape = SHAPES[recipe.preset or "paper"]
    sizes = {"layers": shape.layers, "attention_heads": shape.heads, "ffn_dim": shape.feed_forward, "layerdrop": 0.0}
    # M2M-100's layout is the plain Transformer: normalisation first, sinusoidal positions, one tied embedding.
    config = transformers.AutoConfig.for_model(
        "m2m_100",
        vocab_size=len(tokenizer),
        d_model=shape.width,
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
        dropout=recipe.dropout,
        attention_dropout=recipe.dropout,
        init_std=0.5 * shape.width**-0.5,
        max_position_embeddings=MAX_OUTPUT_LENGTH,
        pad_token_id=tokenizer.pad_token_id,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        decoder_start_token_id=tokenizer.eos_token_id,
    )
    transformers.set_seed(recipe.seed)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    log.info("a new model of %s parameters and %s tokens", f"{model.num_parameters():,}", f"{len(tokenizer):,}")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _tokenizer(recipe: Recipe, folder: Path) -> Any:
    if isinstance(recipe.vocabulary, str) and not Path(recipe.vocabulary).is_file():
        return load_tokenizer(fetch_model(recipe.vocabulary).folder)
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(recipe.vocabulary, str):
        _require_t5_layout(recipe.vocabulary)
        shutil.copy(recipe.vocabulary, folder / "spiece.model")
    else:
        _learn_pieces(recipe, folder / "spiece.model")
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "T5Tokenizer", "extra_ids": 0}))
    return load_tokenizer(folder)


def _require_t5_layout(file: str) -> None:
    try:
        pieces = sentencepiece.SentencePieceProcessor(model_file=file)
    except RuntimeError:
        raise UserError(f"the vocabulary {file} is not a SentencePiece model; give one, a size, or a model") from None
    if (pieces.pad_id(), pieces.eos_id(), pieces.unk_id()) != (0, 1, 2):
        raise UserError(f"the vocabulary {file} needs pad_id=0, eos_id=1 and unk_id=2, as T5's has; or give a model")


def _learn_pieces(recipe: Recipe, file: Path) -> None:
    """From both sides of all stages, whatever the fraction, so that the models of a learning curve share it."""
    log.info("learning a vocabulary of up to %s pieces", f"{recipe.vocabulary:,}")
    pairs = chain.from_iterable(read_pairs(stage.source, stage.target) for stage in recipe.stages)
    sample = heapq.nsmallest(MAX_VOCABULARY_PAIRS, enumerate(pairs), key=lambda numbered: lot(0, numbered[0]))
    try:
        with file.open("wb") as writer:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=chain([recipe.prompt], (text for _, pair in sample for text in pair)),
                model_writer=writer,
                vocab_size=recipe.vocabulary,
                hard_vocab_limit=False,
                character_coverage=0.99999,
                pad_id=0,
                eos_id=1,
                unk_id=2,
                bos_id=-1,
                minloglevel=2,
            )
    except RuntimeError as error:
        cause = str(error).rpartition("] ")[2].partition(". ")[0] or "the text has too little in it"
        raise UserError(f"cannot learn a vocabulary: {cause}; raise --vocabulary, or check the text") from None
