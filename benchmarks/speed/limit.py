"""The most states a second that the decoder's matrix products allow, with nothing between them."""

from contextlib import ExitStack

import torch
from transformers.pytorch_utils import Conv1D

from benchmarks.speed.timing import timed
from distsearch.models.weights.products import Packed


@torch.inference_mode()
def peak_flops(device):
    """The best that any of a few large float32 products reaches, with its matrix in cache."""

    def pace(rows, depth, width):
        x, matrix = torch.randn(rows, depth, device=device), torch.randn(width, depth, device=device)
        product = Packed(matrix, None) if x.is_cpu else matrix.T.__rmatmul__
        return max(40 * rows * depth * width / timed(lambda: [product(x) for _ in range(20)])[1] for _ in range(5))

    shapes = ((240, 512, 512), (960, 512, 512), (960, 1024, 1024)) if device.type == "cpu" else ((8192,) * 3,)
    return max(pace(*shape) for shape in shapes)


class Limit:
    @torch.inference_mode()
    def __init__(self, subject):
        model, self._running, self.products = subject.model, subject.checkpoint.running, []

        def note(layer, inputs, _):
            if inputs[0].shape[:-1] == (1, 1):  # the source has two tokens, so its products are left out
                self.products.append((layer, inputs[0]))

        token = torch.ones(1, 1, dtype=torch.long, device=model.device)
        with ExitStack() as hooks:
            for layer in model.modules():
                if isinstance(layer, torch.nn.Linear | Conv1D):
                    hooks.enter_context(layer.register_forward_hook(note))
            model(token.repeat(1, 2), decoder_input_ids=token) if model.config.is_encoder_decoder else model(token)
        self.flops_per_row = 2 * sum(layer.weight.numel() for layer, _ in self.products)
        sizes = (1024, 2048, 4096, 8192) if token.is_cuda else (64, 128, 192, 240)
        self.batch_size = max(sizes, key=lambda rows: max(self.measure(rows, repeats=2) for _ in range(2)))

    @torch.inference_mode()
    def measure(self, rows=None, repeats=8):
        rows = rows or self.batch_size
        inputs = {x.shape: torch.randn_like(x.expand(rows, 1, -1).contiguous()) for _, x in self.products}

        def multiply():
            for layer, x in self.products * repeats:
                layer.forward(inputs[x.shape])

        with self._running():
            return rows * repeats / timed(multiply)[1]
