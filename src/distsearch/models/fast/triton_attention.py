"""Attention over a row's slots as one Triton kernel: it reads the cache in place and stops at each row's length."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from distsearch.models.fast.attention import AttentionKernel, Spans, Store

SLOTS_PER_PASS = 32


@triton.jit  # type: ignore[untyped-decorator]
def _attend(  # type: ignore[no-untyped-def]  # Triton reads annotations, and knows no None
    query: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    output: tl.tensor,
    slots: tl.tensor,
    lengths: tl.tensor,
    reach: tl.tensor,
    sinks: tl.tensor,
    sunk: tl.tensor,
    distance_bias: tl.tensor,
    width: int,
    pool: int,
    distances: int,
    scale: float,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    PADDED_HEAD_SIZE: tl.constexpr,
    VALUE_SIZE: tl.constexpr,
    PADDED_VALUE_SIZE: tl.constexpr,
    HAS_BIAS: tl.constexpr,
    HAS_REACH: tl.constexpr,
    HAS_SINKS: tl.constexpr,
    SOFT_CAP: tl.constexpr,
    PASS: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64)
    head = tl.program_id(1).to(tl.int64)
    features = tl.arange(0, PADDED_HEAD_SIZE)
    is_feature = features < HEAD_SIZE
    outputs = tl.arange(0, PADDED_VALUE_SIZE)
    is_output = outputs < VALUE_SIZE
    scaled_query = tl.load(query + (row * HEADS + head) * HEAD_SIZE + features, mask=is_feature, other=0.0) * scale
    length = tl.load(lengths + row).to(tl.int32)

    # A running softmax: the sums are rescaled whenever a higher score turns up.
    highest = tl.full((1,), float("-inf"), tl.float32)
    total = tl.zeros((1,), tl.float32)
    if HAS_SINKS:
        sink = tl.load(sinks + row * HEADS + head)
        highest = total + sink
        total += 1
    mixed = tl.zeros((PADDED_VALUE_SIZE,), tl.float32)
    start = length * 0
    if HAS_REACH:
        start = tl.maximum(length - tl.load(reach + row).to(tl.int32), 0)
    while start < length:
        positions = start + tl.arange(0, PASS)
        is_position = positions < length
        slot = tl.load(slots + row * width + positions, mask=is_position, other=0).to(tl.int64)
        token = ((head // GROUP) * pool + slot)[:, None]
        key = tl.load(keys + token * HEAD_SIZE + features, is_position[:, None] & is_feature, 0.0).to(tl.float32)
        value = tl.load(values + token * VALUE_SIZE + outputs, is_position[:, None] & is_output, 0.0).to(tl.float32)
        scores = tl.sum(key * scaled_query[None, :], axis=1)
        if SOFT_CAP > 0:
            scores = SOFT_CAP * (2 / (1 + tl.exp(-2 * scores / SOFT_CAP)) - 1)  # the tanh
        if HAS_BIAS:
            scores += tl.load(distance_bias + head * distances + (length - 1 - positions), mask=is_position, other=0.0)
        scores = tl.where(is_position, scores, float("-inf"))
        new_highest = tl.maximum(highest, tl.max(scores, axis=0))
        shrink = tl.exp(highest - new_highest)
        weights = tl.exp(scores - new_highest)
        mixed = mixed * shrink + tl.sum(weights[:, None] * value, axis=0)
        total = total * shrink + tl.sum(weights, axis=0)
        highest = new_highest
        start += PASS
    tl.store(output + (row * HEADS + head) * VALUE_SIZE + outputs, mixed / total, mask=is_output)
    if HAS_SINKS:
        tl.store(sunk + row * HEADS + head + tl.arange(0, 1), tl.exp(sink - highest) / total)


def fused(spans: Spans) -> AttentionKernel:
    slots, lengths = spans.slots.contiguous(), spans.lengths.contiguous()
    key_value_heads, pool, head_size = spans.store_shape
    bias = spans.distance_bias

    def attend(query: Tensor, store: Store, sinks: Tensor | None = None) -> tuple[Tensor, Tensor]:
        output, sunk = query.new_empty(*query.shape[:2], store.values.shape[2]), query.new_empty(query.shape[:2])
        # Where the kernel reads nothing, any tensor will do. It runs on the current GPU, so that must be the layer's.
        with torch.cuda.device_of(query):
            _attend[len(query), spans.heads](
                query.contiguous(),
                *store,
                output,
                slots,
                lengths,
                lengths if spans.reach is None else spans.reach,
                output if sinks is None else sinks.contiguous(),
                sunk,
                output if bias is None else bias,
                slots.shape[1],
                pool,
                0 if bias is None else bias.shape[1],
                spans.scale,
                HEADS=spans.heads,
                GROUP=spans.heads // key_value_heads,
                HEAD_SIZE=head_size,
                PADDED_HEAD_SIZE=triton.next_power_of_2(head_size),
                VALUE_SIZE=output.shape[2],
                PADDED_VALUE_SIZE=triton.next_power_of_2(output.shape[2]),
                HAS_BIAS=bias is not None,
                HAS_REACH=spans.reach is not None,
                HAS_SINKS=sinks is not None,
                SOFT_CAP=spans.soft_cap or 0.0,
                PASS=SLOTS_PER_PASS,
                num_warps=2,
            )
        return output, sunk

    return attend
