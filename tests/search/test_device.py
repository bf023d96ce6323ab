"""What a step asks of the device. A tensor on PyTorch's `meta` device has no values, so reading one fails."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from distsearch.records import Decoding
from distsearch.search.device.logits import Download, LogitReader, Questions
from distsearch.search.device.masks import Masks
from distsearch.search.device.sampler import DrawQuestions
from distsearch.search.device.top import top
from tests.search.synthetic import World, engine_for, run, tasks_for


@pytest.mark.parametrize(
    ("width", "count"), [(32128, 25), (6500, 25), (300, 25), (7, 25), (32128, 4), (9, 4), (1, 2), (32128, 1000)]
)
def test_top_equals_a_full_sort(width, count):
    logits = torch.randn(9, width, generator=torch.Generator().manual_seed(0))
    logits[0, -3:] += 10  # in the ragged last block
    logits[1, :30] += 10  # all in one block
    logits[2, width // 2] += 100  # a logprob of exactly 0
    logits[3, 2:] = -math.inf
    logprobs = logits.log_softmax(1)
    values, tokens = top(logprobs, count)
    assert torch.equal(values[:, :width], logprobs.sort(descending=True).values[:, :count])
    assert torch.equal(logprobs.gather(1, tokens[:, :width]), values[:, :width])
    assert (values[:, width:] == -math.inf).all()
    assert all(len(set(row)) == len(row) for row in tokens[:, :width].tolist())


class Traffic(TorchDispatchMode):
    """Counts the copies between the host and `meta`, and the new tensors that are as wide as the vocabulary."""

    def __init__(self, width):
        super().__init__()
        self.width, self.seen, self.tallest = width, Counter(), 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.aten._to_copy.default and kwargs.get("device", args[0].device) != args[0].device:
            self.seen[f"to {kwargs['device'].type}", "async" if kwargs.get("non_blocking") else "blocking"] += 1
            return torch.zeros(args[0].shape, dtype=args[0].dtype, device=kwargs["device"])
        result = operation(*args, **kwargs or {})
        is_new = not operation.is_view and not operation._schema.is_mutable
        if is_new and isinstance(result, torch.Tensor) and result.dim() == 2 and result.shape[1] >= self.width - 64:
            self.seen["wide rows"] += len(result)
            self.tallest = max(self.tallest, len(result))
        return result


def test_a_step_makes_one_asynchronous_copy_each_way_and_no_second_table_of_logits():
    reader, logits = LogitReader(World(stops=3, padding=9), Decoding()), torch.empty(4096, 32128, device="meta")
    wide = [(np.array([3, 8]), 128), (np.array([5]), 1024)]
    questions = Questions(2, 17, wide, np.array([1, 2]), np.array([700, 9]))
    with Traffic(32128):
        reader.launch(logits, questions)  # the first step also sends the ids of the special tokens
    with Traffic(32128) as traffic:
        answers = reader.launch(logits, questions).wait()
    assert traffic.seen == {("to meta", "async"): 1, ("to cpu", "async"): 1, "wide rows": 3}
    shapes = [best.token.shape for best in (answers.stops, answers.children, *answers.more_children)]
    assert (shapes, answers.picked.shape) == ([(4096, 2), (4096, 17), (2, 128), (1, 1024)], (2,))


def test_draws_travel_in_the_same_copies_and_are_weighed_a_few_rows_at_a_time():
    reader, logits = (
        LogitReader(World(stops=3, padding=9), Decoding(epsilon=0.02)),
        torch.empty(4096, 32128, device="meta"),
    )
    draws = DrawQuestions(np.arange(4096), np.arange(4096) % 3, np.arange(9000) % 4096, np.arange(9000))
    questions = Questions(1, 1, [], np.array([1]), np.array([700]), draws=draws)
    with Traffic(32128):
        reader.launch(logits, questions)  # the first step also sends the masks
    with Traffic(32128) as traffic:
        answers = reader.launch(logits, questions).wait()
    del traffic.seen["wide rows"]
    assert traffic.seen == {("to meta", "async"): 1, ("to cpu", "async"): 1}
    assert traffic.tallest < 4096 / 7
    assert answers.drawn_token.shape == answers.drawn_logprob.shape == (9000,)


def test_masks_and_sums_travel_in_the_same_copies_and_make_no_second_table_of_logits():
    reader, logits = LogitReader(World(stops=3, padding=9), Decoding()), torch.empty(4096, 32128, device="meta")
    table = torch.empty(9, 32128, dtype=torch.bool, device="meta")
    masks = Masks(table, np.arange(4096) % 9, np.array([5, 6]), np.array([0, 1]), np.array([3]), np.array([8]))
    questions = Questions(2, 17, [], np.array([1]), np.array([700]), np.array([7]), sums=True, masks=masks)
    with Traffic(32128):
        reader.launch(logits, questions)
    with Traffic(32128) as traffic:
        answers = reader.launch(logits, questions).wait()
    assert 4096 < traffic.seen.pop("wide rows") < 4096 + 20  # one byte for each logit: the rows' masks
    assert traffic.seen == {("to meta", "async"): 1, ("to cpu", "async"): 1}
    assert (answers.sums.shape, answers.cut_off.shape, answers.last_tokens.token.shape) == ((2, 4096), (2,), (1, 2))


def test_the_host_waits_once_a_step_and_only_after_it_has_started_the_next(monkeypatch):
    events, start, wait = [], Download.__init__, Download.wait
    monkeypatch.setattr(Download, "__init__", lambda *arguments: events.append("start") or start(*arguments))
    monkeypatch.setattr(Download, "wait", lambda download: events.append("wait") or wait(download))
    engine = engine_for(
        World(vocabulary=30, max_length=6, spread=1.0), batch_size=16, slots=5000, window=2, overlap=True
    )
    tasks = tasks_for(map(str, range(1, 21)), beams=[1, 9], exact=[1, 5], lengths=[3], draws=[20], budget=100)
    run(engine, [replace(task, references=((1, "7 8 9"),)) for task in tasks])
    assert events.count("start") == events.count("wait") == engine.counters.steps
    under_way = np.cumsum([1 if event == "start" else -1 for event in events])
    assert np.count_nonzero(under_way == 2) > 0.9 * engine.counters.steps


@pytest.mark.parametrize(("beams", "overlap"), [([1], False), ([1], True), ([1, 4], True)])
def test_narrow_beams_fill_a_large_batch(beams, overlap):
    engine = engine_for(World(vocabulary=8, max_length=4), batch_size=1200, slots=100_000, overlap=overlap)
    rows, steps = [0], engine.step
    engine.step = lambda: (steps(), rows.append(engine.counters.rows))[0]
    assert len(list(engine.run(tasks_for(map(str, range(1, 3001)), beams=beams)))) == 3000 * len(beams)
    assert np.count_nonzero(np.diff(rows) == 1200) >= 0.6 * rows[-1] / 1200
