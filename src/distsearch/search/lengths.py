"""One sentence's length rules, and the bound that keeps pruning valid under a length penalty."""

import math
from dataclasses import dataclass

from distsearch.records import Context, Decoding, Unsearchable


@dataclass(frozen=True, slots=True)
class Lengths:
    """Outputs have `shortest` to `longest` tokens, EOS included, and score logprob / length ** penalty."""

    shortest: int
    longest: int
    penalty: float

    @classmethod
    def of_sentence(cls, decoding: Decoding, context: Context) -> "Lengths":
        def scaled(ratio: float) -> int:
            return math.ceil(round(ratio * context.source_length, 9))  # in floats, 1.1 * 50 is above 55

        shortest, longest = decoding.min_length, context.max_length
        if decoding.min_length_ratio is not None:
            shortest = max(shortest, scaled(decoding.min_length_ratio))
        if decoding.max_length_ratio is not None:
            longest = min(longest, scaled(decoding.max_length_ratio))
        if shortest > longest:
            raise Unsearchable(f"the length rules ask for at least {shortest} and at most {longest} tokens")
        return cls(shortest, longest, decoding.length_penalty)

    def score(self, logprob: float, length: int) -> float:
        return logprob / math.pow(length, self.penalty)

    def best_score(self, prefix_logprob: float) -> float:
        """No completion scores higher: logprob only falls, and the longest output divides it by the most."""
        return self.score(prefix_logprob, self.longest)

    def cutoff(self, score: float) -> float:
        """A prefix can beat `score` only if its logprob is above this."""
        return score * math.pow(self.longest, self.penalty)
