"""The text conventions of several models that write one output together. Each reads the source in its own way."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import torch

from distsearch.constraints.spelling import Spelling
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.generation import listed_ids
from distsearch.models.text.vocabulary import Ids
from distsearch.records import Context, UserError
from distsearch.records.fields import Fields


class EnsembleCodec:
    """An output may hold any token that a member may write, and ends where any member would end it."""

    def __init__(self, members: Sequence[TextCodec]) -> None:
        for number, member in enumerate(members[1:], 2):
            _require_same_outputs(members[0], member, number)
        self.members = members
        self.max_length = min(member.max_length for member in members)
        self.stop_ids = listed_ids(*(member.stop_ids for member in members))
        self.output_ids = set().union(*(member.output_ids for member in members))
        self.notices = list(dict.fromkeys(notice for member in members for notice in member.notices))

    def proposable(self, width: int) -> torch.Tensor:
        return torch.stack([member.proposable(width) for member in self.members]).any(0)

    def warnings(self, sources: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(warning for member in self.members for warning in member.warnings(sources)))

    def with_fields(self, fields: Fields) -> Self:
        own = copy.copy(self)
        own.members = [member.with_fields(fields) for member in self.members]
        return own

    def encode_source(self, source: str) -> Context:
        contexts = tuple(member.encode_source(source) for member in self.members)
        return replace(contexts[0], max_length=min(context.max_length for context in contexts), members=contexts)

    def encode_output(self, source: str, text: str) -> Ids:
        return self.members[0].encode_output(source, text)

    def decode(self, token_ids: Sequence[int]) -> str:
        ended = (member for member in self.members if token_ids[-1] in member.stop_ids)
        return next(ended, self.members[0]).decode(token_ids)

    def spelling(self, source: str) -> Spelling:
        return self._spelling

    @cached_property
    def _spelling(self) -> Spelling:
        """All tokens that any member may write. As in `decode`, the first member that stops at one gives its text."""
        own = [member.own_spelling for member in self.members]
        first = {token: text for each in own for token, text in each.first.items()}
        later = {token: text for each in own for token, text in each.later.items()}
        for each in reversed(own):
            first |= {token: each.first[token] for token in each.stop_ids}
            later |= {token: each.later[token] for token in each.stop_ids}
        return Spelling(first, later, set(self.stop_ids), own[0].opening)


def joint_codec(members: Sequence[TextCodec]) -> TextCodec | EnsembleCodec:
    return members[0] if len(members) == 1 else EnsembleCodec(members)


def _require_same_outputs(first: TextCodec, other: TextCodec, number: int) -> None:
    ours, theirs = first.vocabulary.tokens, other.vocabulary.tokens
    if ours != theirs:
        token = min(i for i in ours.keys() | theirs.keys() if ours.get(i) != theirs.get(i))
        one, another = (repr(tokens[token]) if token in tokens else "no token" for tokens in (ours, theirs))
        raise UserError(
            f"an ensemble's members must share their output vocabulary, but id {token} is {one} in model 1 "
            f"and {another} in model {number}"
        )
    if first.frame.opening != other.frame.opening:
        one, another = (" ".join(map(each.vocabulary.name, each.frame.opening)) or "nothing" for each in (first, other))
        raise UserError(
            f"an ensemble's members must start their outputs alike, but model 1 writes {one} before the text "
            f"and model {number} {another}"
        )
