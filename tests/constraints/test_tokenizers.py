"""Constrained searches with real kinds of tokenizer, against plain `transformers` on every token sequence."""

import re
from dataclasses import replace
from functools import cache

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

import distsearch
from distsearch.models.text.codec import TextCodec
from distsearch.records import Decoding, UserError
from tests.checkpoints import BOS, EOS, random_model
from tests.search.synthetic import assert_bounds_hold, assert_claims_hold, enumerate_all, narrowed

LONGEST = 4
SPECIAL = ["<pad>", "</s>", "<unk>", "<s>"]


def tokenizer_of(kind):
    template = "$A </s>"
    if kind == "sentencepiece":
        pieces = ["▁", "▁a", "a", "b", "ab", "▁é", "é", "b.", "."]
        core = Tokenizer(models.Unigram([(piece, -1.0) for piece in SPECIAL + pieces], unk_id=2))
        core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        return wrapped(core, template)
    pieces = {
        "byte-level": ["a", "b", "Ġ", "Ġa", "Ã", "©", "aÃ", "©b", "Ċ", ".Ċa"],  # é is Ã©, and Ċ a newline
        "byte fallback": ["▁", "▁a", "a", "b", "é", "<0xC3>", "<0xA9>", "<0x61>", "<0x0A>", "."],
        "wordpiece": ["a", "b", "##a", "##b", "é", "##é", "."],
        "suffix": ["a", "b", "a</w>", "b</w>", "é</w>", "é"],
    }[kind]
    ids = {piece: number for number, piece in enumerate(SPECIAL + pieces)}
    core = Tokenizer(models.BPE(ids, [], unk_token="<unk>", byte_fallback=kind == "byte fallback"))
    if kind == "byte-level":
        core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    elif kind == "byte fallback":
        core.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        core.decoder = decoders.Sequence(steps)
    else:
        core.model = models.WordLevel(ids, unk_token="<unk>") if kind == "wordpiece" else core.model
        core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        core.decoder = decoders.WordPiece() if kind == "wordpiece" else decoders.BPEDecoder()
        template = "<s> $A </s>" if kind == "wordpiece" else template
    return wrapped(core, template if kind in ("wordpiece", "suffix") else "<s> $A")


def wrapped(core, template):
    core.post_processor = processors.TemplateProcessing(single=template, special_tokens=[("</s>", EOS), ("<s>", BOS)])
    names = dict(pad_token="<pad>", eos_token="</s>", unk_token="<unk>", bos_token="<s>")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names)


# The WordPiece model writes <s> before its text by itself.
FAMILIES = {"sentencepiece": "t5", "byte-level": "gpt2", "byte fallback": "llama", "wordpiece": "t5", "suffix": "t5"}


@cache
def subject(kind):
    """The model, its tokenizer, and the children of each prefix for the source "a b"."""
    tokenizer = tokenizer_of(kind)
    model = random_model(FAMILIES[kind], vocab_size=len(tokenizer))
    tails = torch.cartesian_prod(*[torch.arange(len(tokenizer))] * (LONGEST - 1))
    source = torch.tensor(tokenizer("a b")["input_ids"]).expand(len(tails), -1)
    with torch.no_grad():
        if model.config.is_encoder_decoder:
            logits = model(source, decoder_input_ids=torch.nn.functional.pad(tails, (1, 0))).logits
        else:
            logits = model(torch.cat([source, tails], 1)).logits[:, -LONGEST:]
    rows = zip(tails.tolist(), logits.log_softmax(2).tolist(), strict=True)
    table = {tuple(tail[:depth]): row for tail, each in rows for depth, row in enumerate(each)}

    def children(prefix, logprob):
        return [((*prefix, token), logprob + value) for token, value in enumerate(table[prefix]) if token]

    return model, tokenizer, children


@pytest.mark.parametrize("pattern", [".*é.*", "ab|aéb?|a b", " a.?", r"[^b]\.?"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in FAMILIES),
        ("byte-level", {"stop_at_newline": True}),
        ("byte-level", {"open_ended": True}),
    ],
    ids=str,
)
def test_every_tokenisation_of_a_match_counts(kind, options, pattern):
    model, tokenizer, children = subject(kind)
    if kind == "suffix" and pattern == " a.?":
        pattern = "a .?b"
    newlines = [i for i in range(len(tokenizer)) if options.get("stop_at_newline") and "\n" in tokenizer.decode([i])]

    def shown(tokens):
        return tokens[kind == "wordpiece" and tokens[0] == BOS : len(tokens) - (tokens[-1] == EOS)]

    @cache
    def text_of(tokens):
        text = tokenizer.decode(shown(tokens), clean_up_tokenization_spaces=False)
        return text.partition("\n")[0] if newlines else text

    def matches(tokens):
        is_text = min(shown(tokens), default=9) >= len(SPECIAL) and "\ufffd" not in text_of(tokens)
        return is_text and re.fullmatch(rf"\s*(?:{pattern})\s*", text_of(tokens))

    whole = enumerate_all(children, [EOS, *newlines], 1, LONGEST, options.get("open_ended"))
    truth = narrowed(whole, matches, children)
    assert truth.outputs or pattern == " a.?"
    searcher = distsearch.wrap_model(model, tokenizer, pattern=pattern, max_length=LONGEST, tolerance=0, **options)
    for budget in (2, 9, 10_000):
        (result,) = searcher.search(["a b"], exact=[3, 5000], probability=True, budget=budget)
        for size, record in result.exact.items():
            assert_claims_hold(replace(record, capped=False), truth, size, LONGEST, 0, epsilon=1e-4)
        assert_bounds_hold(result.probability[1], truth, text_of, 0)
    assert {each.token_ids: each.text for each in result.exact[5000].hypotheses} == {
        tokens: text_of(tokens) for tokens in truth.outputs
    }


def codec_of(tokenizer, **constraint):
    model = random_model("t5", vocab_size=len(tokenizer))
    return TextCodec(tokenizer, model.config, model.generation_config, Decoding(**constraint))


def test_byt5_spells_a_character_with_its_bytes():
    spelling = codec_of(transformers.ByT5Tokenizer(), pattern="é").own_spelling
    assert [spelling.later[byte + 3] for byte in range(256)] == [bytes([byte]) for byte in range(256)]
    assert len(spelling.later) == 257


def test_it_warns_of_what_the_vocabulary_cannot_write():
    tokenizer = tokenizer_of("sentencepiece")
    assert codec_of(tokenizer, choices=("ab é", "b.")).notices == []
    assert "1 of the choices, such as 'a_b'" in codec_of(tokenizer, choices=("ab é", "a_b")).notices[0]
    assert "every list will be empty" in codec_of(tokenizer, json_schema=('{"type": "object"}',)).notices[0]


def test_a_tokenizer_that_rewrites_across_tokens_is_refused():
    tokenizer = tokenizer_of("sentencepiece")
    steps = [decoders.Metaspace(), decoders.Fuse(), decoders.Replace("b.", "!"), decoders.Replace("..", "…")]
    tokenizer.backend_tokenizer.decoder = decoders.Sequence(steps)
    with pytest.raises(UserError, match="cannot take a constraint"):
        codec_of(tokenizer, pattern="a")


def test_a_custom_model_takes_a_constraint():
    class Letters:
        stop_ids = (0,)

        def tokenize(self, text):
            return [1]

        def detokenize(self, token_ids):
            return "".join(["", "a", "b", "ab"][token] for token in token_ids)

        def next_logits(self, sources, prefixes):
            return torch.zeros(len(prefixes), 4)

    (result,) = distsearch.wrap_model(Letters(), choices=["ab"]).search(["x"], probability=True)
    (found,) = result.probability[1].hypotheses
    assert (found.text, found.token_ids) == ("ab", (3, 0))
    assert result.probability[1].mass == pytest.approx(1 / 4**2 + 1 / 4**3)
