"""The search alone, with a model that only looks its logits up."""

import numpy as np
import torch

from benchmarks.speed.timing import show, spread, timed
from distsearch.records import Context, Decoding, Searches, Task, Tuning
from distsearch.search import Engine
from distsearch.search.engine import CPU_BATCH_SIZE, GPU_BATCH_SIZE

VOCABULARY = 24  # narrow, since sorting the vocabulary is the device's work
TABLE = 8191


class FreeModel:
    """Its own codec. A source is a number, and outputs are likely to end once they are that long."""

    device = torch.device("cpu")
    slot_bytes = 1
    max_length = 256
    stop_ids = (0,)

    def __init__(self):
        self.codec = self
        self.table = 7 * torch.randn(TABLE, VOCABULARY, generator=torch.Generator().manual_seed(0)).numpy()

    def proposable(self, width):
        return torch.ones(width, dtype=torch.bool)

    def encode_source(self, source):
        return Context((int(source),), (0,), 1, self.max_length)

    def decode(self, token_ids):
        return ""

    def allocate(self, slots, seats):
        self.states, self.lengths = np.zeros(slots, int), np.zeros(seats, int)

    def start(self, seats, contexts, slots):
        self.lengths[seats] = [context.encoder_ids[0] for context in contexts]

    def step(self, rows):
        seats, slots, parents, tokens, depths = rows.numpy()
        lengths = self.lengths[seats]
        self.states[slots] = states = (self.states[parents] * 131 + tokens * 17 + lengths) % TABLE
        logits = self.table[states]
        logits[:, 0] = np.where(depths < lengths, -10, 16)
        return torch.from_numpy(logits)


def measure(rounds):
    print("Bookkeeping alone: exact 1 with outputs of 5 to 60 tokens")
    for batch_size, slots, sentences, budget in (
        (GPU_BATCH_SIZE, 1_000_000, 24, 1_000_000),
        (GPU_BATCH_SIZE, 1_000_000, 200, 10_000),
        (CPU_BATCH_SIZE, 42_000, 200, 10_000),
    ):
        lengths = np.linspace(5, 60, sentences).astype(int)
        searches = Searches(exact=(1,), budget=budget)
        tasks = [Task(line=line, source=str(length), searches=searches) for line, length in enumerate(lengths, 1)]
        paces = []
        for _ in range(rounds):
            engine = Engine(FreeModel(), Decoding(), Tuning(batch_size=batch_size), slots=slots)
            records, seconds = timed(lambda engine=engine, tasks=tasks: list(engine.run(tasks)))
            paces.append(sum(record.states for record in records) / seconds)
        proven = sum(record.status == "proven" for record in records)
        show(f"states/s, batch {batch_size}, budget {budget:,} ({proven}/{sentences} proven)", spread(paces, ",.0f"))
