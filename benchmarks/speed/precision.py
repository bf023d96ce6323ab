"""What a lower precision gains in speed, and how often it changes a list."""

from benchmarks.speed.timing import now, ratios, show, spread

TURN_STEPS = 50


def compare(full, lower, sentences, budget):
    print(f"{full.name}: {lower.decoding.dtype} against float32 on {sentences} sentences, budget {budget:,}")
    subjects = (full, lower)
    engines = [subject.engine() for subject in subjects]
    for engine in engines:
        for task in full.tasks(sentences, beams=[4], exact=[1, 10], budget=budget):
            engine.add(task)
    records, paces = ({}, {}), ([], [])
    while any(engine.busy for engine in engines):
        both_busy = all(engine.busy for engine in engines)
        for engine, found, pace in zip(engines, records, paces, strict=True):
            start, states = now(), engine.counters.rows
            found |= {record.key: record for _ in range(TURN_STEPS) for record in engine.step()}
            pace += [(engine.counters.rows - states) / (now() - start)] * both_busy
    show("times faster", spread(ratios(paces[1], paces[0]), ".2f"))

    for name in (("beam", 4), ("exact", 1), ("exact", 10)):
        pairs = [(record, records[1][key]) for key, record in records[0].items() if key[2:] == name]
        pairs = [pair for pair in pairs if all(record.status in ("done", "proven") for record in pair)]
        lists = [[[hypothesis.token_ids for hypothesis in record.hypotheses] for record in pair] for pair in pairs]
        differences = f"{sum(a != b for a, b in lists)} lists, {sum(a[:1] != b[:1] for a, b in lists)} best outputs"
        show(f"{name[0]} {name[1]}: differ, of {len(pairs)} finished in both", differences)
    exact, rounded = (
        {(key[1], h.token_ids): h.logprob for key, record in found.items() for h in record.hypotheses}
        for found in records
    )
    show(
        "change in an output's logprob",
        spread([abs(exact[key] - rounded[key]) for key in exact.keys() & rounded], ".4f"),
    )
