"""The engine alone at a GPU's batch, against the last release, with a model that only looks its logits up.

That model's time is left out. Normalising and sorting the logits is counted, though a GPU would do it.
"""

import gc
import time
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.speed.contender import rows_of
from benchmarks.speed.release import VERSION, last_release
from benchmarks.speed.timing import ratios, show, spread
from distsearch.models.custom import bind_custom
from distsearch.records import Context, Decoding, Searches, Task, Tuning
from distsearch.search.engine import Engine

BATCH_SIZE = 4096
SLOTS = 1_000_000
VOCABULARY = 256
TABLE = 8191
SWEEP = (1, 2, 4, 10, 20, 50, 100)
JOBS = {  # sentences, and their searches
    "beams 1,4": (2000, dict(beams=(1, 4))),
    "beams 1 to 100": (200, dict(beams=SWEEP)),
    "exact 1": (400, dict(exact=(1,), budget=10_000)),
    "beams 1,4 and exact 1": (400, dict(beams=(1, 4), exact=(1,), budget=10_000)),
    "exact 1,10,100": (100, dict(exact=(1, 10, 100), budget=10_000)),
    "probability": (100, dict(probability=True, budget=3_000)),
}


class FreeLogits:
    """Zipf's law, steep at some steps and flat at others. A source is a number: outputs are likely to end that long."""

    stop_ids = (0,)

    def __init__(self):
        draw = np.random.default_rng(0)
        ranks = draw.permuted(np.tile(np.arange(1, VOCABULARY + 1), (TABLE, 1)), axis=1)
        self.table = (-draw.uniform(1.5, 6, (TABLE, 1)) * np.log(ranks)).astype(np.float32)
        self.seconds = 0.0

    def logits(self, states, depths, lengths):
        logits = self.table[states % TABLE]
        logits[:, 0] = np.where(depths < lengths, -14, 2)
        return torch.from_numpy(logits)


class FreeModel(FreeLogits):
    """It keeps a state in each slot, as the fast path does. It is its own codec."""

    device = torch.device("cpu")
    slot_bytes = weight_bytes = 1  # the last release asks for the first, and this one for the next
    slot_cost = SimpleNamespace(bytes=1, by_device={}, slots_per_row=0)
    max_length = 256

    def bound(self):
        self.codec = self
        return self

    def proposable(self, width):
        return torch.ones(width, dtype=torch.bool)

    def encode_source(self, source):
        return Context((int(source),), (0,), 1, self.max_length)

    def decode(self, token_ids):
        return ""

    def allocate(self, slots, seats):
        self.states, self.sources = np.zeros(slots, int), np.zeros(seats, int)

    def start(self, seats, contexts, slots):
        self.sources[seats] = [context.encoder_ids[0] for context in contexts]

    def step(self, rows):
        start = time.thread_time()
        seats, slots, parents, tokens, depths = rows.numpy()
        sources = self.sources[seats]
        self.states[slots] = states = (self.states[parents] * 131 + tokens * 17 + sources) % 1_000_003
        logits = self.logits(states, depths, _length(sources))
        self.seconds += time.thread_time() - start
        return logits


class FreeCustomModel(FreeLogits):
    def bound(self):
        return bind_custom(self, Decoding())

    def tokenize(self, text):
        return (int(text),)

    def detokenize(self, token_ids):
        return ""

    def next_logits(self, sources, prefixes):
        start = time.thread_time()
        states = np.array(list(map(hash, zip(sources, prefixes, strict=True))))
        logits = self.logits(states, np.array(list(map(len, prefixes))), _length(np.array(sources)[:, 0]))
        self.seconds += time.thread_time() - start
        return logits


def _length(sources):
    return 10 + sources * 7 % 45  # as news sentences have


def work(make_model, job):
    """Rows, and the seconds that the host's one thread spent on them."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    model, (sentences, searches) = make_model(), JOBS[job]
    tasks = [Task(line=line, source=str(line), searches=Searches(**searches)) for line in range(1, sentences + 1)]
    engine = Engine(model.bound(), Decoding(), Tuning(batch_size=BATCH_SIZE), slots=SLOTS)
    gc.collect()  # or a collection that the set-up has earned would fall into some turns
    start = time.thread_time()
    for _ in engine.run(tasks):
        pass
    seconds = time.thread_time() - start - model.seconds
    torch.set_num_threads(threads)
    return rows_of(engine), seconds


def compare(rounds):
    print(f"The host alone, at batch {BATCH_SIZE:,}")
    with last_release() as call:
        for make_model, job in [*((FreeModel, job) for job in JOBS), (FreeCustomModel, "beams 1,4")]:
            turns = [(work(make_model, job), call(work, make_model, job)) for _ in range(rounds)]
            ours, theirs = ([rows / seconds for rows, seconds in side] for side in zip(*turns, strict=True))
            name = job + (" of a CustomModel" if make_model is FreeCustomModel else "")
            show(f"{name}: rows a second", f"{np.median(ours):,.0f}; {VERSION} {np.median(theirs):,.0f}")
            show(
                f"  times {VERSION}",
                f"{spread(ratios(ours, theirs), '.2f')}; {turns[0][0][0]:,} rows against {turns[0][1][0]:,}",
            )
