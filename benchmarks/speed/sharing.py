"""How often a prefix is computed when a sentence has many searches, against the last release."""

from benchmarks.speed.beams import SIZES
from benchmarks.speed.contender import count_prefixes
from benchmarks.speed.release import VERSION, last_release
from benchmarks.speed.timing import show


def compare(subject, sentences, budget):
    print(f"{subject.name}: rows over distinct prefixes on {sentences} sentences, budget {budget:,}")
    lists = dict(beams=SIZES, exact=(1, 10, 100), budget=budget)
    jobs = {"beams to 100, exact 1, 10, 100": lists, "the same with lengths 10-25": lists | dict(lengths=range(10, 26))}
    with last_release() as call:
        for name, searches in jobs.items():
            job = subject.job(sentences, **searches)
            for who, (rows, distinct, seconds) in (
                ("", count_prefixes(*job)),
                (f", {VERSION}", call(count_prefixes, *job)),
            ):
                show(name + who, f"{rows / distinct:.3f} ({rows:,} over {distinct:,}, in {seconds:.0f} s)")
