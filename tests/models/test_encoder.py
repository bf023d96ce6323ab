"""Our encoder against that of `transformers`, and what the fast path asks of a device."""

import pytest
import torch

from distsearch.models import attention
from distsearch.models.families import WITH_ENCODER, decoder_of
from distsearch.models.fast.pooled import Network
from distsearch.records import Context
from tests.checkpoints import FAST, random_model
from tests.search.test_device import Traffic


@pytest.mark.parametrize("family", [family for family, (model_type, _) in FAST.items() if model_type in WITH_ENCODER])
@torch.inference_mode()
def test_sources_of_any_lengths_are_encoded_as_each_is_alone(family):
    """The longest passes T5's last bucket of offsets. The padding id is among the tokens."""
    sizes = {} if "t5" in family else dict(max_position_embeddings=200, encoder_attention_heads=4)
    model, draw = random_model(family, **sizes), torch.Generator().manual_seed(0)
    sources = [torch.randint(12, (length,), generator=draw) for length in (1, 7, 200, 30, 7)]
    sources[1][0] = model.config.pad_token_id
    contexts = [Context(tuple(source.tolist()), (0,), 1, 1) for source in sources]
    expected = [
        model.get_encoder()(source[None], torch.ones(1, len(source))).last_hidden_state[0] for source in sources
    ]
    torch.testing.assert_close(
        decoder_of(model).encoder(contexts, model.device), torch.cat(expected), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("family", ["t5", "m2m_100", "qwen3"])
@torch.no_grad()
def test_reading_sentences_and_a_step_never_wait_for_the_device(family):
    """Nor do the copies grow in number with the sentences. On the `meta` device, reading any value would fail."""
    model = random_model(family).to("meta")
    network = Network(decoder_of(model), attention.gathered)
    context = Context((4, 5, 6), (0,), 1, 9) if model.config.is_encoder_decoder else Context((), (4, 5, 6, 7), 1, 9)

    def copies(sentences):
        cache, seats = network.prepare(9, ())(500, sentences), list(range(sentences))
        rows = torch.tensor([(seat, 400 + seat, 0, 7, 0) for seat in seats]).T.contiguous()
        with Traffic(10**6) as reading:
            cache.start(seats, [context] * sentences, [range(3 * seat + 1, 3 * seat + 4) for seat in seats])
        with Traffic(10**6) as stepping:
            cache.step(rows)
        assert set(reading.seen) == {("to meta", "async")}
        assert stepping.seen == {("to meta", "async"): 1}
        return reading.seen

    assert copies(2) == copies(50)
