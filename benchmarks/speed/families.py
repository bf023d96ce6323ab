"""Exact search on random weights in real checkpoints' shapes, against the last release and against Algorithm 1."""

import tempfile
import time

import torch

from benchmarks.speed import contender
from benchmarks.speed.release import VERSION, last_release
from benchmarks.speed.subjects import random_model
from benchmarks.speed.timing import ratios, show, spread
from distsearch.models.text.codec import TextCodec
from distsearch.records import Decoding
from tests.plain_search import PlainSearch

# An architecture that no release has had code for is also compared with a Llama of its shape.
LIKE = {"granite-135m": "smollm2-135m"}
MAX_LENGTH = 16  # random weights never stop, and a first output must be found before a search widens


def compare(shape, sentences, turns, turn=3.0):
    """On one thread, the clock is CPU time. The first turn, which is not counted, reads the sources."""
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    print(f"{shape}: exact 1 of {sentences} sentences, {turns} turns of {turn:.0f} s")
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs, last_release() as call:
        job, plain_pace = _save(shape, ours, sentences, clock)
        contender.start(ours, *job)
        if shape in LIKE:
            _save(LIKE[shape], theirs, sentences, clock)
        call(contender.start, theirs if shape in LIKE else ours, *job)
        found = [(contender.turn(turn, clock), call(contender.turn, turn, clock)) for _ in range(turns + 1)][1:]
    sides = list(zip(*found, strict=True))
    pace, their_pace = (sum(rows for rows, _ in side) / sum(seconds for _, seconds in side) for side in sides)
    by_turn = ratios(*([rows / seconds for rows, seconds in side] for side in sides))
    show("rows a second", f"{pace:,.0f}")
    rival = f"{VERSION} on {LIKE[shape]}" if shape in LIKE else VERSION
    show(f"times {rival}", f"{pace / their_pace:.2f}; by turn {spread(by_turn, '.2f')}")
    show("times Algorithm 1", f"{pace / plain_pace:.1f}" if plain_pace else "none: it cannot go back in this cache")


def _save(shape, folder, sentences, clock):
    """The job, and the states a second of Algorithm 1."""
    model, tokenizer, sources = random_model(shape, torch.device("cpu"))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if not model.config.is_encoder_decoder:  # so that the prompts do not outweigh the search
        sources = [" ".join(source.split()[:4]) for source in sources]
    job = "", torch.get_num_threads(), sources[:sentences], dict(exact=(1,), budget=10**6), None, MAX_LENGTH
    if shape.startswith(("mamba", "qwen3.5")):  # a recurrent state cannot be taken back
        return job, None
    codec = TextCodec(tokenizer, model.config, model.generation_config, Decoding(max_length=MAX_LENGTH))
    PlainSearch(model, codec, sources[0], 1, 2).run()
    baseline = PlainSearch(model, codec, sources[0], 1, 16)
    began = clock()
    baseline.run()
    return job, baseline.states / (clock() - began)
