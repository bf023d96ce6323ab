"""Events and the sampler, written as plainly as possible, on a made-up model whose tokens are bits of text."""

import math
import re
from dataclasses import dataclass, replace
from functools import cache

import torch
from rapidfuzz.distance import Levenshtein
from transformers import EpsilonLogitsWarper, TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from distsearch.constraints.spelling import Spelling
from distsearch.records import Decoding, Searches, Task
from distsearch.records.event_function import EventFunction
from tests.search.synthetic import World, engine_for, logits, run

SPECIAL = b"<unk>"


@dataclass(frozen=True)
class TextWorld(World):
    """Token 0 is the stop. An é can also be written in two halves, which are no character apart."""

    pieces: tuple = (b"", b"a", b" b", b"ab", b" ", b"b")
    vocabulary: int = 6

    def decode(self, token_ids):
        return b"".join(self.pieces[token] for token in token_ids).decode(errors="replace")

    def encode_output(self, source, text):
        data, tokens = text.encode(), []
        while data:
            piece = max((piece for piece in self.pieces[1:] if data.startswith(piece)), key=len)
            tokens.append(self.pieces.index(piece))
            data = data[len(piece) :]
        return (*tokens, 0)

    def spelling(self, source):
        texts = {token: piece for token, piece in enumerate(self.pieces) if piece != SPECIAL}
        return Spelling(texts, texts, self.stop_ids)


ODD_PIECES = (b"", b"a", b" ", b"\xc3", b"\xa9", SPECIAL, b"b\n")


def warped(scores, temperature=1.0, top_k=None, top_p=1.0, epsilon=0.0):
    """By `transformers`' own warpers, in its order."""
    warpers = [TemperatureLogitsWarper(float(temperature))]
    warpers += [TopKLogitsWarper(top_k)] if top_k else []
    warpers += [TopPLogitsWarper(top_p)] if top_p < 1 else []
    warpers += [EpsilonLogitsWarper(epsilon)] if epsilon else []
    for warper in warpers:
        scores = warper(None, scores)
    return scores.softmax(1)


@cache
def all_draws(world, source, min_length=1, open_ended=False, **sampler):
    """Each output's probability under the sampler."""
    draws, level = {}, {(): 1.0}
    for length in range(1, world.max_length + 1):
        scores = torch.tensor([logits(world, source, prefix) for prefix in level], dtype=torch.float64)
        if length < min_length:
            scores[:, : world.stops] = -math.inf
        if length == world.max_length and not open_ended:
            scores[:, world.stops :] = -math.inf
        rows = zip(level.items(), warped(scores, **sampler).tolist(), strict=True)
        level = {(*prefix, token): mass * p for (prefix, mass), row in rows for token, p in enumerate(row) if p}
        draws |= {ids: mass for ids, mass in level.items() if ids[-1] < world.stops or length == world.max_length}
        if not (level := {ids: mass for ids, mass in level.items() if ids not in draws}):
            break
    return draws


def holds(world, event, references, ids):
    text = world.decode(ids).strip()
    if "event" in event:
        return bool(re.search(event["event"].replace("{reference}", "|".join(map(re.escape, references))), text))
    if "event_function" in event:
        return event["event_function"](text, True)
    written = [token for token in ids if token >= world.stops]
    wanted = [list(world.encode_output("", each)[:-1]) for each in references]
    return any(Levenshtein.distance(written[: len(each)], each) <= event["event_near"] for each in wanted)


@dataclass(frozen=True)
class Case:
    world: TextWorld
    event: dict
    sampler: dict
    references: tuple = ()
    source: str = "1"

    def draws(self):
        return all_draws(self.world, self.source, **self.sampler)

    def inside(self):
        return {ids: mass for ids, mass in self.draws().items() if holds(self.world, self.event, self.references, ids)}

    def truth(self):
        return math.fsum(self.inside().values())

    def decoding(self, **more):
        event = {key: EventFunction.of_callable(each) if callable(each) else each for key, each in self.event.items()}
        return Decoding(**event, **self.sampler, **more)

    def task(self, budget=1_000_000, line=1, **more):
        fields = {"reference": self.references} if self.references else {}
        return Task(line=line, source=self.source, searches=Searches(events=(1,), budget=budget, **more), fields=fields)

    def records(self, count, budget=1_000_000, **more):
        """Lines that differ only in a field that nothing uses, and so have seeds of their own."""
        task = self.task(budget)
        tasks = [replace(task, line=line, fields=task.fields | {"seed": str(line)}) for line in range(count)]
        return run(engine_for(self.world, self.decoding(**more), 1024, 50_000), tasks).values()

    def record(self, budget=1_000_000, machine=None, **more):
        engine = engine_for(self.world, self.decoding(**more), **{"batch_size": 256, "slots": 20_000} | (machine or {}))
        return run(engine, [self.task(budget)])[1, "event", 1]


def assert_event_holds(record, case, rounding=1e-4):
    """Everything that an event record claims as certain."""
    truth, draws, inside = case.truth(), case.draws(), case.inside()
    assert 0 <= record.mass <= truth * (1 + rounding) and truth * (1 - rounding) <= record.mass_bound <= 1
    assert record.states <= record.budget
    if record.estimate is not None:
        assert record.mass <= record.estimate <= record.mass_bound
        assert record.estimate_error > 0 or record.mass == record.mass_bound
    assert sum(math.exp(each.logprob) for each in record.hypotheses) <= record.mass * (1 + rounding)
    assert [each.logprob for each in record.hypotheses] == sorted(each.logprob for each in record.hypotheses)[::-1]
    for witness in record.hypotheses[:3]:
        below = [ids for ids in draws if ids[: len(witness.token_ids)] == witness.token_ids]
        assert all(ids in inside for ids in below)
        assert math.isclose(math.exp(witness.logprob), math.fsum(map(draws.get, below)), rel_tol=rounding)
