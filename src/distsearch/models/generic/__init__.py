"""The generic path, for a model whose attention cannot be replaced."""
