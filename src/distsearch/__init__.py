"""Exact n-best search for sequence-to-sequence models."""
