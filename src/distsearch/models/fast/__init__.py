"""The fast path: the model's own forward pass, with our attention over a pool of slots."""
