"""Sources that are encoded together, against each alone."""

import pytest
import torch

from distsearch.models import Checkpoint
from distsearch.models.fast.encoder import encode
from distsearch.records import Context
from tests.architectures import tiny_model
from tests.checkpoints import PAD, random_model, tokenizer_for


@pytest.mark.parametrize("family", ["t5", "t5-gated", "marian", "bart", "mbart", "m2m_100", "t5gemma", "pegasus_x"])
@torch.inference_mode()
def test_sources_of_any_lengths_are_encoded_as_each_is_alone(family):
    """The longest passes T5's last bucket of offsets. The padding id is among the tokens."""
    sizes = {} if "t5" in family else dict(max_position_embeddings=200, encoder_attention_heads=4)
    model = tiny_model(family) if family in ("t5gemma", "pegasus_x") else random_model(family, **sizes)
    draw = torch.Generator().manual_seed(0)
    sources = [torch.randint(12, (length,), generator=draw) for length in (1, 7, 200, 30, 7)]
    sources[1][0] = PAD
    contexts = [Context(tuple(source.tolist()), (0,), 1, 1) for source in sources]
    expected = [
        model.get_encoder()(source[None], torch.ones(1, len(source))).last_hidden_state[0] for source in sources
    ]
    with Checkpoint(model, tokenizer_for(family, model), "float32").running():
        found = encode(model, contexts).last_hidden_state[0]
    torch.testing.assert_close(found, torch.cat(expected), atol=1e-4, rtol=0)
