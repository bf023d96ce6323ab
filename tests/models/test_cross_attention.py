import pytest
import torch
import transformers

from distsearch.models.cross_attention import AttentionReader, require_cross_attention
from distsearch.models.text.codec import TextCodec
from distsearch.models.weights.loading import load_text_side, load_weights
from distsearch.records import Decoding, Hypothesis, UserError
from distsearch.runs.checkpoints import fetch_model
from tests.checkpoints import random_model, save_checkpoint


def attend(folder, decoding, source, token_ids=None, text=None):
    codec = TextCodec(*load_text_side(folder), decoding)
    token_ids = token_ids or codec.encode_output(source, text)
    output = Hypothesis(codec.decode(token_ids), token_ids, 0, 0)
    return output.text, AttentionReader(folder, "float32", [torch.device("cpu")])(codec, source, output)


def pieces(text, spans):
    return [text[start:end].strip() for start, end in spans]


@pytest.mark.parametrize("family", ["t5", "bart", "marian"])
def test_each_row_is_what_generate_attends_to_as_it_writes_that_token(tmp_path, family):
    folder = save_checkpoint(tmp_path, family)
    model = load_weights(folder, "float32", attn_implementation="eager")
    decoding = Decoding(prompt="h {source} g")
    context = TextCodec(*load_text_side(folder), decoding).encode_source("a b c")
    settings = transformers.GenerationConfig(
        max_new_tokens=4, min_new_tokens=4, output_attentions=True, return_dict_in_generate=True
    )
    start = torch.tensor([context.decoder_ids])
    written = model.generate(torch.tensor([context.encoder_ids]), settings, decoder_input_ids=start)
    expected = torch.stack([torch.cat(step).mean(1)[:, -1] for step in written.cross_attentions], 1)

    _, attention = attend(folder, decoding, "a b c", tuple(written.sequences[0, start.shape[1] :].tolist()))
    torch.testing.assert_close(torch.tensor(attention.weights), expected, atol=2e-5, rtol=0)
    assert pieces("a b c", attention.source_spans) == [""] * (1 + (family == "bart")) + ["a", "b", "c", "", ""]


@pytest.mark.download
def test_spans_survive_normalisation_unknown_characters_and_bare_spaces():
    folder, source = fetch_model("google-t5/t5-small").folder, "The  ﬁne 猫 (German)."
    text, attention = attend(folder, Decoding(prompt="translate English to German: "), source, text="Die Katzenklappe.")
    assert pieces(source, attention.source_spans) == [*[""] * 5, "The", "ﬁne", "猫", "猫", "(", "German", ").", ""]
    assert "".join(pieces(text, attention.output_spans)) == "DieKatzenklappe." and attention.output_spans[-1] == (0, 0)


def test_a_decoder_only_model_is_refused():
    with pytest.raises(UserError, match="no cross-attention"):
        require_cross_attention(random_model("llama").config)
