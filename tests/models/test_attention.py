"""The attention backends and the GPU path's other parts. With no GPU, Triton's interpreter runs the kernel."""

from dataclasses import replace

import pytest
import torch

from distsearch.models import Checkpoint
from distsearch.models.fast import attention, dense, graphs, pooled
from distsearch.models.fast.attention import Store
from distsearch.models.fast.interface import Sight
from distsearch.models.probe import Probe
from distsearch.models.weights.products import Head
from tests.architectures import tiny_model
from tests.checkpoints import random_model, tokenizer_for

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

    found = backend(attention.Spans(slots, lengths, keys.shape, heads, 0.3, bias))(query, Store(keys, values))[0]

    for row, length in enumerate(lengths.tolist()):
        own_keys, own_values = (t[:, slots[row, :length]].repeat_interleave(heads // shared, 0) for t in (keys, values))
        scores = 0.3 * (own_keys @ query[row, :, :, None])[..., 0] + (bias[:, :length].flip(1) if biased else 0)
        torch.testing.assert_close(found[row], (scores.softmax(1)[:, None] @ own_values)[:, 0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["gathered", "in_place", "triton"])
@pytest.mark.parametrize(("reach", "cap"), [(None, None), (1, None), (30, 2.0)])
def test_backends_weigh_sinks_and_keep_within_reach(name, reach, cap):
    backend, device = backend_on_device(name)
    torch.manual_seed(0)
    store = Store(*(torch.randn(2, 200, size, device=device) for size in (12, 20)))
    lengths = torch.tensor([0, 45, 33, 5], device=device)
    slots = torch.randint(1, 200, (4, 45), dtype=torch.int32, device=device)
    query, sinks = torch.randn(4, 4, 12, device=device), torch.randn(4, 4, device=device)
    sinks[2] = -torch.inf
    reaches = reach and reach + torch.arange(4, device=device)

    found, sunk = backend(attention.Spans(slots, lengths, store.keys.shape, 4, 0.3, None, cap, reaches))(
        query, store, sinks
    )

    for row in range(4):
        weights, values = plain_weights(
            query[row], store, slots[row, : lengths[row]][-(reach + row) if reach else 0 :], cap
        )
        total = weights.sum(1) + sinks[row].exp()
        torch.testing.assert_close(found[row], (weights[:, None] @ values)[:, 0] / total[:, None], atol=1e-4, rtol=0)
        torch.testing.assert_close(sunk[row], sinks[row].exp() / total, atol=1e-4, rtol=0)


def plain_weights(query, store, slots, cap):
    keys, values = (table[:, slots].repeat_interleave(2, 0) for table in store)
    scores = 0.3 * (keys @ query[:, :, None])[..., 0]
    return (cap * (scores / cap).tanh() if cap else scores).exp(), values


@pytest.mark.parametrize("cap", [None, 2.0])
@pytest.mark.parametrize("sight", [Sight(), Sight(7), Sight(16, chunked=True)])
def test_dense_attention_equals_attention_row_by_row(sight, cap):
    device = torch.device("cuda" if GPU else "cpu")
    torch.manual_seed(0)
    store, query = Store(*torch.randn(2, 2, 200, 12, device=device)), torch.randn(6, 4, 12, device=device)
    slots, rows, positions = torch.randperm(200)[:40], torch.tensor([5, 0, 3, 1, 4]), torch.tensor([0, 20, 39, 42, 70])

    attend = dense.DenseAttention([dense.Group(rows, slots, positions)], sight, 2, 0.3, cap, device)
    mixed, totals = attend(query, store)

    assert not totals[2].exp().any()  # it is in no group
    for row, position in zip(rows.tolist(), positions.tolist(), strict=True):
        first = position // 16 * 16 if sight.chunked else max(0, position + 1 - (sight.size or 99))
        weights, values = plain_weights(query[row], store, slots[first : position + 1], cap)
        torch.testing.assert_close(totals[row].exp(), weights.sum(1), atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(
            mixed[row] * weights.sum(1)[:, None], (weights[:, None] @ values)[:, 0], atol=1e-3, rtol=0
        )


class UncapturedGraphs:
    """Runs the step that a graph would hold."""

    def __init__(self, device):
        self._device = device

    def replay(self, step, rows):
        return step(graphs.padded_rows(rows, graphs.graph_rows(rows.shape[1])).to(self._device))[: rows.shape[1]]


@pytest.mark.parametrize(("family", "name"), [("t5", "triton"), ("bart", "gathered"), ("gpt_oss", "gathered")])
@torch.inference_mode()
def test_the_step_that_a_graph_captures_equals_transformers(family, name, monkeypatch):
    """With fixed widths, and rows of padding that must spoil no real row's slot."""
    backend, device = backend_on_device(name)
    monkeypatch.setattr(pooled, "Graphs", UncapturedGraphs)
    monkeypatch.setattr(graphs, "SMALLEST_GRAPH", 5 if name == "triton" else 32)  # the interpreter is slow
    model = (tiny_model if family == "gpt_oss" else random_model)(family).to(device)
    tokenizer = tokenizer_for(family, model)
    path = replace(Checkpoint(model, tokenizer, "float32").path, attention=backend, use_graphs=True)
    assert Probe(model, tokenizer).error(path) < 1e-4


def test_graph_sizes():
    assert [graphs.graph_rows(rows) for rows in (1, 32, 33, 48, 49, 96, 97, 3000, 4096)] == [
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
    weight, bias, x = torch.randn(70_000, 4), torch.randn(70_000), torch.randn(250, 1, 4)
    head = Head(weight, bias)
    for rows in (3, 250, 7):
        torch.testing.assert_close(head(x[:rows]), x[:rows] @ weight.T + bias)
