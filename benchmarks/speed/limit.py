"""The most states a second that the decoder's matrix products allow, with nothing between them."""

import torch

from benchmarks.speed.timing import timed
from distsearch.models.families import decoder_of


class Limit:
    def __init__(self, model):
        decoder = decoder_of(model)
        self.device = model.device
        self.products = list(decoder.head.tiles)
        for layer in decoder.layers:
            own, cross, feed_forward = layer.self_attention, layer.cross_attention, layer.feed_forward
            self.products += [own.query_key_value, own.output, feed_forward.up, feed_forward.down]
            self.products += [cross.query, cross.output] if cross else []
        sizes = (1024, 2048, 4096, 8192) if self.device.type == "cuda" else (64, 128, 192, 256)
        self.batch_size = max(sizes, key=lambda rows: max(self.measure(rows, repeats=2) for _ in range(2)))

    @torch.inference_mode()
    def measure(self, rows=None, repeats=8):
        rows = rows or self.batch_size
        inputs = {p.shape[1]: torch.randn(rows, p.shape[1], device=self.device, dtype=p.dtype) for p in self.products}

        def multiply():
            for product in self.products * repeats:
                product(inputs[product.shape[1]])

        return rows * repeats / timed(multiply)[1]
