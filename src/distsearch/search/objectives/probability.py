"""Bounds on the total probability of the search space, and its likeliest text.

Every output is found already, or lies below an open or a dropped prefix, whose completions are together no likelier
than it is. So the found outputs are a lower bound, and with those prefixes an upper bound, for each text and for all.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from distsearch.records import SEARCH_ERROR_TOLERANCE, Unsearchable
from distsearch.records.errors import ConstraintFailure
from distsearch.records.ranks import LISTED_TEXTS, certain_ranks, lead
from distsearch.records.saved_walk import Findings, Output, SavedWalk, Tokens
from distsearch.search.arrays import Floats
from distsearch.search.objectives.base import EstimateFloor, Goal, Objective, Standing
from distsearch.search.stage import Result, Stage

MAX_TEXTS = 20_000  # beyond this the unlikelier half is forgotten; their probability stays in `mass`
# A walk spends this many states before it may give up on its first text. Unless the texts that can match are scored, a
# better one may yet turn up, so it also spends this share of its budget.
LEAST_STATES, LEAST_SHARE = 250, 0.001
# With close bounds, it gives up unless this many states will do, or this share of its budget. Ruling out each odd
# tokenisation of long choices can take minutes a line, and hardly ever changes their order.
MOST_STATES, MOST_SHARE = 20_000, 0.02


class TextSum(NamedTuple):
    logprob: float  # of all its tokenisations found so far
    best_logprob: float
    token_ids: Tokens  # of the likeliest


class Sums:
    """What a walk has added up. The sums of its parts add up to those of the whole."""

    def __init__(self, parts: Iterable[Findings]) -> None:
        self.mass = 0.0
        self.uncredited = 0.0  # the most that one text's sum may lack of what `mass` holds of it
        self.texts: dict[str, TextSum] = {}
        for part in filter(None, parts):
            self.mass += part["mass"]
            self.uncredited += part["uncredited"]
            for text, (logprob, best_logprob, token_ids) in part["texts"].items():
                self.add(text, logprob, best_logprob, tuple(token_ids))

    def add(self, text: str, logprob: float, best_logprob: float, token_ids: Tokens) -> None:
        if old := self.texts.get(text):
            logprob = min(0.0, max(old.logprob, logprob) + math.log1p(math.exp(-abs(old.logprob - logprob))))
            if old.best_logprob >= best_logprob:
                _, best_logprob, token_ids = old
        self.texts[text] = TextSum(logprob, best_logprob, token_ids)
        if len(self.texts) > MAX_TEXTS:
            *kept, (_, best_forgotten) = _likeliest(self.texts, MAX_TEXTS // 2 + 1)
            self.texts, self.uncredited = dict(kept), self.uncredited + math.exp(best_forgotten.logprob)


def _likeliest(texts: dict[str, TextSum], count: int) -> list[tuple[str, TextSum]]:
    return heapq.nsmallest(count, texts.items(), key=lambda item: (-item[1].logprob, item[0]))


class Probability(Objective[Goal]):
    adds_up, states_per_row, dives = True, 4, False

    def __init__(self, stage: Stage, sizes: Sequence[int], earlier: SavedWalk) -> None:
        super().__init__(stage, sizes, earlier)
        self._possible, budget = stage.guide.constraint.texts if stage.guide else None, stage.task.searches.budget
        first_review = min(LEAST_STATES, budget) if self._possible else budget
        self.goals = [Goal(1, stage.lengths.longest, earlier.expanded, first_review, is_open=True)]
        self.allowed_gap = stage.decoding.tolerance
        self._sums, self._decode = Sums([earlier.findings]), stage.codec.decode
        # The walk may come to these too, so they are kept apart from its sums. Either is a lower bound for a text.
        self._usual: dict[str, TextSum] = {}
        self.offer(earlier.outputs)

    @staticmethod
    def stops(kind: str, sizes: Sequence[int]) -> int:
        return LISTED_TEXTS

    def outputs_to_score(self) -> Iterator[Tokens]:
        """The usual tokenisation of each text that can match, if those are few, and if it is in the search space."""
        stage, lengths = self.stage, self.stage.lengths
        for text in sorted(set(self._possible or ()) - self._usual.keys()):
            with suppress(
                Unsearchable, ConstraintFailure, LookupError, ValueError
            ):  # a user's tokenizer may refuse a word
                ids = stage.codec.encode_output(stage.task.source, text)
                ids = ids[:-1] if stage.decoding.open_ended and len(ids) == lengths.longest + 1 else ids
                if stage.guide and lengths.shortest <= len(ids) <= lengths.longest and stage.guide.admits(ids):
                    yield ids

    def offer(self, outputs: Iterable[Output]) -> None:
        self._usual |= {self._decode(ids).strip(): TextSum(logprob, logprob, ids) for _, ids, logprob in outputs}

    def least_scores(self, by_length: Floats) -> None:
        by_length[self.stage.lengths.shortest : self.stage.lengths.longest + 1] = -math.inf

    def add_output(self, score: float, token_ids: Tokens, logprob: float, path: Floats) -> None:
        self._sums.add(self._decode(token_ids).strip(), logprob, logprob, token_ids)

    def add_mass(self, mass: float, unlisted: float) -> None:
        self._sums.mass += mass
        self._sums.uncredited += unlisted

    def dive_cutoff(self, width: int) -> float:
        return max((found.logprob for found in self._sums.texts.values()), default=-math.inf)

    def review(self, goal: Goal, standing: Standing) -> Result | EstimateFloor | None:
        sums, gap, budget = self._sums, standing.gap, self.stage.task.searches.budget
        texts = sums.texts | {text: max(usual, sums.texts.get(text, usual)) for text, usual in self._usual.items()}
        listed = math.fsum(math.exp(found.logprob) for found in texts.values())
        mass = min(max(sums.mass, listed), 1.0)
        bound = min(max(sums.mass + gap, mass), 1.0)
        ranked = [found for _, found in _likeliest(texts, LISTED_TEXTS + 1)]
        logprobs = [found.logprob for found in ranked]
        # Either bounds what one text can gain. The second is a difference, so it needs room for rounding.
        text_gap = min(gap + sums.uncredited, bound * (1 + SEARCH_ERROR_TOLERANCE) - listed)
        certain = certain_ranks(logprobs, text_gap, is_complete=texts.keys() == self._possible)
        is_close = bound - mass <= (tolerance := self.stage.decoding.tolerance)
        is_proven = is_close and (certain > 0 or not (texts or gap))

        if not is_proven and standing.states < budget and standing.best_unexpanded > -math.inf:
            # Scored texts show at once what lead the first has. Otherwise that is asked once the bounds are close.
            if certain or not (is_close or (self._usual and tolerance)):
                goal.limit, self.allowed_gap, self.dives = budget, min(tolerance, 0.99 * gap), False
                return None
            allowed = min(max(lead(logprobs) - sums.uncredited, 0), 0.99 * gap) if texts else 0
            may_give_up = texts and standing.states >= max(LEAST_STATES, 0 if self._usual else LEAST_SHARE * budget)
            if may_give_up and goal.floor_estimate is None:
                # The best open prefix must fall by at least the factor by which the gap must.
                return EstimateFloor(standing.best_unexpanded + math.log(allowed / gap) if allowed else -math.inf)
            most = min(budget, max(MOST_STATES, int(MOST_SHARE * budget))) if is_close and may_give_up else budget
            goal.floor_estimate = max(goal.floor_estimate or 0, standing.states + 1)
            if goal.floor_estimate <= most:
                goal.limit, self.allowed_gap, self.dives = min(2 * standing.states, most), allowed, not self._usual
                goal.floor_estimate = None
                return None
        return Result(
            self.stage.seat,
            goal.size,
            "proven" if is_proven else "budget",
            [Output(found.logprob, found.token_ids, found.logprob) for found in ranked[:LISTED_TEXTS]],
            floor_estimate=goal.floor_estimate,
            proven=min(certain, LISTED_TEXTS),
            mass=mass,
            mass_bound=bound,
            text_gap=max(text_gap, bound - mass),
        )

    def outputs(self) -> tuple[Output, ...]:
        return tuple(Output(usual.logprob, usual.token_ids, usual.logprob) for usual in self._usual.values())

    def findings(self) -> Findings:
        return vars(self._sums) | {"texts": dict(self._sums.texts)}

    @staticmethod
    def merged(parts: Sequence[SavedWalk]) -> tuple[tuple[Output, ...], Findings]:
        outputs = {output.token_ids: output for part in parts for output in part.outputs}
        return tuple(outputs.values()), vars(Sums(part.findings for part in parts))
