"""Beam search and exact search over one batched engine. docs/algorithm.md explains the method."""

from distsearch.search.engine import Engine

__all__ = ["Engine"]
