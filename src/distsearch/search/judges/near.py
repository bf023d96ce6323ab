"""The event that a draw starts within some token edits of a reference.

A prefix's state is its edit distance to each beginning of each reference. That gives the least and the most distance
that the draw can end at. All tokens that a reference does not hold nearby count alike, so few have to be tried.
"""

from collections.abc import Sequence

import numpy as np

from distsearch.records.saved_walk import Tokens
from distsearch.search.arrays import Bools, Floats, Ints
from distsearch.search.judges.base import Judge, Prefix, Verdicts, all_alike, codes_of
from distsearch.search.protocol import Codec

ANY_OTHER = -1  # a token that no reference holds
TOKEN_COST, EDIT_COST = 1.0, 4.0  # in a promise: of each token that is still to come, and of each edit that is spent

State = tuple[Ints, ...]


class NearJudge(Judge):
    def __init__(self, codec: Codec, longest: int, outputs: Sequence[Tokens], edits: int) -> None:
        """`outputs` are the references, each with a stop."""
        stop_ids = set(codec.stop_ids)
        written = [[token for token in output if token not in stop_ids] for output in outputs]
        self._references, self._edits = [np.array(tokens, np.int64) for tokens in written], edits
        usual = [(*tokens, output[-1]) for tokens, output in zip(written, outputs, strict=True)]
        super().__init__(codec, longest, tuple(np.arange(len(tokens) + 1) for tokens in written), usual)

    def _judge(self, prefix: Prefix, state: State, finished: bool) -> tuple[State, bool | None]:
        if prefix.token in self.stop_ids:
            return state, self._is_near(state)
        rows, inside, outside, _ = self._after(state, prefix.depth - 1, np.array([prefix.token]))
        return tuple(row[0] for row in rows), True if inside[0] else False if outside[0] else None

    def verdicts(self, prefix: Prefix, width: int) -> Verdicts:
        nearby = slice(max(0, prefix.depth - self._edits), prefix.depth + self._edits + 1)
        tokens = [ANY_OTHER, *{token for each in self._references for token in each[nearby].tolist() if token < width}]
        _, inside, outside, promise = self._after(prefix.state, prefix.depth, np.array(tokens))
        stop = self._is_near(prefix.state)
        codes, best = codes_of(np.append(inside, stop), np.append(outside, not stop), np.append(promise, -np.inf))
        exceptions = dict(zip(tokens[1:], codes[1:-1].tolist(), strict=True))
        return Verdicts(
            all_alike(int(codes[0]), width), exceptions | dict.fromkeys(self.stop_ids, int(codes[-1])), best
        )

    def promise(self, prefix: Prefix) -> float:
        return float(self._outlook([row[None] for row in prefix.state], prefix.depth)[2][0])

    def _is_near(self, state: State) -> bool:
        return any(row[-1] <= self._edits for row in state)

    def _after(self, state: State, depth: int, tokens: Ints) -> tuple[list[Ints], Bools, Bools, Floats]:
        """For each of these next tokens, none of them a stop."""
        rows = []
        for row, reference in zip(state, self._references, strict=True):
            new, places = np.tile(row, (len(tokens), 1)), np.arange(len(row))
            if depth < len(reference):
                new += 1
                np.minimum(new[:, 1:], row[:-1] + (tokens[:, None] != reference), out=new[:, 1:])
                new = np.minimum.accumulate(new - places, axis=1) + places
            rows.append(new)
        return rows, *self._outlook(rows, depth + 1)

    def _outlook(self, rows: list[Ints], depth: int) -> tuple[Bools, Bools, Floats]:
        """Whether every draw that starts so is near, whether none is, and the promise."""
        inside, promise = np.zeros(len(rows[0]), bool), np.full(len(rows[0]), -np.inf)
        for row in rows:
            unmatched = np.arange(row.shape[1])[::-1]
            to_come = max(0, min(row.shape[1] - 1, self.longest) - depth)
            inside |= (row + np.maximum(unmatched, to_come)).min(1) <= self._edits
            least = (row + np.maximum(unmatched - to_come, 0)).min(1)
            own = -TOKEN_COST * to_come - EDIT_COST * least
            promise = np.maximum(promise, np.where(least <= self._edits, own, -np.inf))
        return inside, promise == -np.inf, promise
