"""The attention backends and the GPU path's other parts. With no GPU, Triton's interpreter runs the kernel."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from distsearch.models import Checkpoint, attention
from distsearch.models.families import decoder_of
from distsearch.models.fast.graphs import graph_rows, padded_rows
from distsearch.models.layers import Head, Weights
from distsearch.models.fast.pooled import Network
from distsearch.models.probe import Probe
from distsearch.records import Decoding
from tests.checkpoints import FAMILIES, FAST, random_model, tokenizer_for
from tests.models.reference import search

GPU = torch.cuda.is_available()


def backend_on_device(name):
    if name != "triton":
        return getattr(attention, name), "cpu"
    pytest.importorskip("triton")
    from distsearch.models.fast.triton_attention import fused

    return fused, "cuda" if GPU else "cpu"


@pytest.mark.parametrize("name", ["gathered", "in_place", "triton"])
@pytest.mark.parametrize(("heads", "shared", "size", "biased"), [(2, 2, 64, True), (6, 2, 12, False), (2, 1, 8, True)])
def test_backends_equal_attention_row_by_row(name, heads, shared, size, biased):
    backend, device = backend_on_device(name)
    torch.manual_seed(0)
    keys, values = torch.randn(2, shared, 200, size, device=device)
    keys[:, 199] = values[:, 199] = torch.nan  # what a freed slot may hold
    lengths = torch.tensor([1, 70, 32, 33, 5], device=device)
    slots = torch.randint(1, 199, (5, 70), dtype=torch.int32, device=device)
    slots[torch.arange(70, device=device) >= lengths[:, None]] = 199
    bias = torch.randn(heads, 90, device=device) if biased else None
    query = torch.randn(5, heads, size, device=device)

    found = backend(attention.Spans(slots, lengths, keys.shape, heads, 0.3, bias))(query, keys, values)

    for row, length in enumerate(lengths.tolist()):
        own_keys, own_values = (t[:, slots[row, :length]].repeat_interleave(heads // shared, 0) for t in (keys, values))
        scores = 0.3 * (own_keys @ query[row, :, :, None])[..., 0] + (bias[:, :length].flip(1) if biased else 0)
        torch.testing.assert_close(found[row], (scores.softmax(1)[:, None] @ own_values).flatten(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["gathered", "in_place", "triton"])
@pytest.mark.parametrize(("window", "cap"), [(None, None), (1, None), (40, 2.0)])
def test_backends_join_the_shared_prompt_within_a_window(name, window, cap):
    backend, device = backend_on_device(name)
    torch.manual_seed(0)
    cache, shared = torch.randn(2, 2, 200, 12, device=device), torch.randn(2, 2, 50, 12, device=device)
    lengths, shared_lengths = torch.tensor([[1, 45, 33, 5], [50, 50, 0, 31]], device=device)
    slots = torch.randint(1, 200, (4, 45), dtype=torch.int32, device=device)
    query = torch.randn(4, 4, 12, device=device)

    spans = attention.Spans(slots, lengths, cache.shape[1:], 4, 0.3, None, cap, window, shared_lengths, 50)
    found = backend(spans)(query, *cache, shared)

    for row in range(4):
        seen = torch.cat([shared[:, :, : shared_lengths[row]], cache[:, :, slots[row, : lengths[row]]]], dim=2)
        keys, values = seen[:, :, -(window or 0) :].repeat_interleave(2, 1)
        scores = 0.3 * (keys @ query[row, :, :, None])[..., 0]
        scores = cap * (scores / cap).tanh() if cap else scores
        torch.testing.assert_close(found[row], (scores.softmax(1)[:, None] @ values).flatten(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("seats", [[2, 0, 2, 1, 2, 0, 0, 2, 0, 2], [1] * 4, [0, 1, 2]])
def test_rows_that_share_a_long_source_attend_as_they_would_alone(seats):
    torch.manual_seed(0)
    seats, (keys, values) = torch.tensor(seats), torch.randn(2, 2, 200, 12)
    keys[:, 199] = values[:, 199] = torch.nan
    slots, lengths = torch.randint(1, 199, (3, 60), dtype=torch.int32), torch.tensor([60, 17, 41])
    slots[torch.arange(60) >= lengths[:, None]] = 199
    spans, query = attention.Spans(slots[seats], lengths[seats], keys.shape, 4, 0.3), torch.randn(len(seats), 4, 12)
    found = attention.by_source(spans, seats, attention.in_place)(query, keys, values)
    torch.testing.assert_close(found, attention.gathered(spans)(query, keys, values), atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["t5", "bart", "qwen3", "gemma2"])
@torch.inference_mode()
def test_the_step_that_a_graph_captures_equals_transformers(family):
    """Fixed widths, padded rows and the kernel, without the capture itself."""
    backend, device = backend_on_device("triton")
    model = random_model(family).to(device)
    network = Network(decoder_of(model), backend)

    def prepare(max_length, shared):
        def make_slots(slots, seats):
            cache = network.prepare(max_length, shared)(slots, seats)
            cache.step = lambda rows: cache._widest_step(padded_rows(rows)[:, :3].to(device))[: rows.shape[1]]
            return cache

        return make_slots

    probe = Probe(model, tokenizer_for(family, model))
    assert probe.error(SimpleNamespace(prepare=prepare)) < 1e-4
    assert probe.error(replace(network, attention=attention.gathered)) < 1e-4


def test_graph_sizes():
    assert [graph_rows(rows) for rows in (1, 32, 33, 48, 49, 96, 97, 3000, 4096)] == [
        32,
        32,
        48,
        48,
        64,
        96,
        128,
        3072,
        4096,
    ]


def test_a_large_table_of_logits_is_made_in_tiles():
    torch.manual_seed(0)
    weight, bias, x = torch.randn(70_000, 4), torch.randn(70_000), torch.randn(250, 4)
    head = Head(Weights(weight, bias))
    for rows in (3, 250, 7):
        torch.testing.assert_close(head(x[:rows]), x[:rows] @ weight.T + bias)


@pytest.mark.skipif(not GPU, reason="needs a GPU")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_gpu_gives_the_lists_of_the_cpu(family, caplog):
    found = {}
    for device in ("cpu", "cuda"):
        model = random_model(family).to(device)
        checkpoint = Checkpoint(model, tokenizer_for(family, model), "float32")
        assert checkpoint.is_fast == (family in FAST)
        found[device] = search(checkpoint, ["a b c", "h g f e d"], Decoding(max_length=8), beams=[1, 50], exact=[1, 50])
    assert "falling back" not in caplog.text
    for key, record in found["cpu"].items():
        scores = [hypothesis.score for hypothesis in found["cuda"][key].hypotheses]
        assert scores == pytest.approx([hypothesis.score for hypothesis in record.hypotheses], abs=1e-4)
