"""Exact search against plain Algorithm 1 and against the matrix limit, taking turns on the same cores."""

import random
import time

import numpy as np

from benchmarks.speed import contender
from benchmarks.speed.limit import Limit, peak_flops
from benchmarks.speed.release import VERSION, last_release
from benchmarks.speed.timing import now, ratios, show, spread, timed
from tests.plain_search import PlainSearch


def compare(subject, sentences, budget, size=1, turn=30.0, turns=None, plain_budget=120):
    """The engine does all the work in turns of `turn` seconds. After each, the baseline starts on a random sentence."""
    print(f"{subject.name}: exact {size} of {sentences} sentences, budget {budget:,}")
    engine, tasks, limit = subject.engine(), subject.tasks(sentences, exact=[size], budget=budget), Limit(subject)
    codec = subject.checkpoint.bind(subject.decoding).codec
    PlainSearch(subject.model, codec, tasks[0].source, size, 3).run()
    for task in tasks:
        engine.add(task)
    draw = random.Random(0)
    records, plain_proofs, seconds = [], [], 0.0
    ours, plain, limits = [], [], []
    while engine.busy and len(ours) != turns:
        start, rows = now(), engine.counters.rows
        while engine.busy and time.perf_counter() < start + turn:
            records += engine.step()
        elapsed = now() - start
        seconds += elapsed
        ours.append((engine.counters.rows - rows) / elapsed)
        limits.append(limit.measure(repeats=max(1, round(turn / 4))))
        task = draw.choice(tasks)
        baseline = PlainSearch(subject.model, codec, task.source, size, plain_budget)
        elapsed = timed(baseline.run)[1]
        plain.append(baseline.states / elapsed)
        plain_proofs += [(task.line, baseline.states)] * baseline.proven

    # Rows that were computed twice are no states, so a finished run counts its records' states instead.
    states = engine.counters.rows if engine.busy else sum(record.states or 0 for record in records)
    pace, plain_pace, limit_pace = states / seconds, *(len(r) / sum(1 / x for x in r) for r in (plain, limits))
    show("states a second", f"{pace:,.0f} ({states:,} in {seconds:.0f} s)")
    show("Algorithm 1, states a second", f"{plain_pace:,.1f}")
    show(f"matrix products alone, rows a second at {limit.batch_size} rows", f"{limit_pace:,.0f}")
    show("times Algorithm 1", f"{pace / plain_pace:.1f}; by turn {spread(ratios(ours, plain))}")
    show("share of the matrix limit", f"{pace / limit_pace:.0%}; by turn {spread(ratios(ours, limits), '.0%')}")
    flops, peak = pace * limit.flops_per_row, peak_flops(subject.model.device)
    show("share of the measured peak", f"{flops / peak:.0%} ({flops / 1e9:,.0f} of {peak / 1e9:,.0f} GFLOPS)")
    show("batch fill", f"{engine.counters.rows / engine.counters.offered_rows:.0%}")
    floors = {record.line: record.floor for record in records if record.status == "proven"}
    if floors:
        show("proven floor states a second, over the whole run", f"{sum(floors.values()) / seconds:,.0f}")
        show("proven floor states a second, while on proven sentences", f"{pace / waste(records):,.0f}")
    if both := [(count, floors[line]) for line, count in plain_proofs if line in floors]:
        plain_waste = sum(count for count, _ in both) / sum(floor for _, floor in both)
        show(f"the same for Algorithm 1, on the {len(both)} that it proved", f"{plain_pace / plain_waste:,.1f}")


def against_last_release(subject, sentences, budget, turn=2.0):
    """Both do the whole job, in turns."""
    print(f"{subject.name}: exact 1 of {sentences} sentences against {VERSION}, budget {budget:,}")
    job, turns = subject.job(sentences, exact=(1,), budget=budget), []
    with last_release() as call:
        contender.start(*job)
        call(contender.start, *job)
        while not turns or any(rows for rows, _ in turns[-1]):
            turns.append((contender.turn(turn), call(contender.turn, turn)))
    (rows, seconds), (their_rows, their_seconds) = np.sum(turns, axis=0)
    show(
        f"times as fast as {VERSION}", f"{their_seconds / seconds:.2f} ({seconds:.0f} s against {their_seconds:.0f} s)"
    )
    show("rows over theirs", f"{rows / their_rows:.3f}")


def same_results(subject, sentences, budget):
    """The usual job, with longer lists and lengths, in both releases."""
    print(f"{subject.name}: beams 1,4, exact 1,10 and lengths 5,6 of {sentences} sentences, budget {budget:,}")
    job = subject.job(sentences, beams=(1, 4), exact=(1, 10), lengths=(5, 6), budget=budget)
    with last_release() as call:
        sides = {"this checkout": contender.search(*job), VERSION: call(contender.search, *job)}
    for who, (records, seconds) in sides.items():
        print(f" {who}, in {seconds:.0f} s")
        waste([record for record in records.values() if record.search != "beam"])
    (ours, _), (theirs, _) = sides.values()
    ended = [(ours[key], theirs[key]) for key in ours if "budget" not in (ours[key].status, theirs[key].status)]
    outputs = [[[each.token_ids for each in record.hypotheses] for record in pair] for pair in ended]
    show(f"of {len(ended)} finished records, lists that differ", sum(one != other for one, other in outputs))
    show("floors that differ", sum(one.floor != other.floor for one, other in ended))


def waste(records):
    proven = [record for record in records if record.status == "proven"]
    ratio = sum(record.states for record in proven) / max(1, sum(record.floor for record in proven))
    show(f"states over floor, on the {len(proven)} of {len(records)} proven", f"{ratio:.3f}")
    return ratio


def long_lists(subject, sentences, budget, size=100):
    print(f"{subject.name}: exact {size} of {sentences} sentences, budget {budget:,}")
    waste(list(subject.engine().run(subject.tasks(sentences, exact=[size], budget=budget))))


def length_rules(subject, sentences, budget):
    print(f"{subject.name}: modes proven of {sentences} sentences under length rules, budget {budget:,}")
    for rules in (
        {},
        dict(min_length_ratio=0.8),
        dict(length_penalty=1.0, max_length_ratio=1.2),
        dict(length_penalty=1.0, max_length_ratio=2.0),
        dict(length_penalty=1.0),
    ):
        records = list(subject.engine(**rules).run(subject.tasks(sentences, beams=[4], exact=[1], budget=budget)))
        proven = [record for record in records if record.status == "proven"]
        label = ", ".join(f"{name} {value}" for name, value in rules.items()) or "none"
        show(label, f"{len(proven)} proven, {sum(record.capped for record in proven)} of those capped")
