"""Where a beam lost the mode, worked out from stored traces, against a plain beam search that watches for it."""

from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsearch.analysis.losses import find_losses
from distsearch.runs.parts import to_records, to_table
from tests.search.cases import cases
from tests.search.synthetic import World, continuations, engine_for, run, tasks_for

BEAMS = [1, 2, 3, 7]


def watch_plain_beam(world, source, size, shortest, mode):
    """(step, margin) at which `mode` drops out. This beam never stops early."""
    expand, live = partial(continuations, world, source), [((), 0.0)]
    for step in range(1, len(mode) + 1):
        ranked = sorted((each for prefix in live for each in expand(*prefix)), key=lambda each: -each[1])
        stops, others = ([c for c in ranked if (c[0][-1] in world.stop_ids) == kind] for kind in (True, False))
        allowed = others if step < shortest else stops if step == world.max_length else ranked
        rivals = (allowed if step == len(mode) or size == 1 else others)[:size]
        if mode[:step] not in dict(rivals):
            return step, rivals[-1][1] - dict(ranked)[mode[:step]]
        live = others[:size]
    return None


def check(world, decoding, source, records):
    """Returns the losses, having compared them after a trip through the stored format."""
    records = list(to_records(to_table(records)))
    lists = [record.hypotheses[0] for record in records if record.hypotheses]
    mode = max(lists, key=lambda each: each.score)
    beams = [record for record in records if record.search == "beam"]
    erring = [beam.size for beam in beams if not beam.hypotheses or mode.score - beam.hypotheses[0].score > 1e-4]
    losses = find_losses(records, mode, erring)
    assert list(losses) == erring
    for size, loss in losses.items():
        step, margin = watch_plain_beam(world, source, size, decoding.min_length, mode.token_ids)
        token = None if step == len(mode.token_ids) else str(mode.token_ids[step - 1])
        assert (loss.step, loss.token, loss.margin) == (step, token, pytest.approx(margin, abs=1e-4))
    return list(losses.values())


@settings(max_examples=60)
@given(cases(styles=("smooth", "holes")), st.sampled_from([3, 10_000]))
def test_losses_are_those_of_a_plain_beam(case, budget):
    world, decoding, machine = case
    records = run(engine_for(world, decoding, **machine), tasks_for("123", beams=BEAMS, exact=[1], budget=budget))
    for source in "123":
        mine = [record for key, record in records.items() if key[0] == int(source)]
        if any(record.hypotheses for record in mine):
            check(world, decoding, source, mine)


@pytest.mark.parametrize("first", ["beams", "exact"])
def test_beams_and_modes_of_different_jobs_fit_together(first):
    world = World(vocabulary=8, max_length=6, spread=1.0)
    engine, sources, losses = engine_for(world), [str(number) for number in range(1, 31)], []
    jobs = [{"beams": BEAMS}, {"exact": [1]}][:: 1 if first == "beams" else -1]
    for source in sources:
        earlier = list(run(engine, tasks_for([source], **jobs[0])).values())
        seeds = tuple(output for record in earlier for output in record.hypotheses)
        later = run(engine, [replace(task, seeds=seeds) for task in tasks_for([source], **jobs[1])])
        losses += check(world, engine._decoding, source, [*earlier, *later.values()])
    assert {loss.token is None for loss in losses} == {True, False} and max(loss.step for loss in losses) > 1
