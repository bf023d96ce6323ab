"""Constraints: from a pattern, choices or a JSON schema to the tokens that may follow a prefix."""

from distsearch.constraints.patterns import regex_of

__all__ = ["regex_of"]
