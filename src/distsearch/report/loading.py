"""Reading the chosen setups' records, and keeping only what the report shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from distsearch.analysis import SentenceOutcomes
from distsearch.analysis.attention import Agreement
from distsearch.analysis.losses import find_losses
from distsearch.analysis.oracle import find_oracle
from distsearch.analysis.samples import Sample
from distsearch.analysis.tally import summarise_sentences
from distsearch.records import Record
from distsearch.records.kinds import ATTENTION, DRAWS, search_kind
from distsearch.report.browser import LIST_DEPTH, best_known, browser_entry
from distsearch.report.choice import Choice
from distsearch.report.metrics import MetricChoice
from distsearch.report.setup import ReportedSetup
from distsearch.runs.aligned import best_text
from distsearch.runs.annotations import read_annotations
from distsearch.runs.reader import Run


def load_setup(choice: Choice, metrics: MetricChoice) -> ReportedSetup:
    setup = _read(choice)
    return replace(setup, verdicts=metrics.judge(setup))


def with_oracles(setup: ReportedSetup, unlimited: bool) -> ReportedSetup:
    """Reads the records again, since whole lists are too large to keep."""

    def read(top: int) -> Iterator[Record]:
        return setup.run.records(setup.stored_name, lines=list(setup.sentences), top=top)

    return replace(setup, oracles={each.name: find_oracle(each, read, unlimited) for each in setup.qualities})


def _samples(
    run: Run, name: str, sentences: Mapping[int, SentenceOutcomes]
) -> dict[tuple[str, int], dict[int, Sample]]:
    """Draws are read apart from the rest, since their means need whole lists."""
    samples: defaultdict[tuple[str, int], dict[int, Sample]] = defaultdict(dict)
    lines = [line for line, sentence in sentences.items() if any(sentence.of_kind(DRAWS))]
    for record in run.records(name, DRAWS, lines=lines) if lines else ():
        if record.hypotheses and sentences[record.line].get(
            DRAWS, record.size
        ):  # a running job may have stored others since
            samples[DRAWS, record.size][record.line] = Sample.of(record)
    return dict(samples)


def _read(choice: Choice) -> ReportedSetup:
    run, name = choice.run, choice.stored_name
    corpus, stored, annotations = run.test_set(name), run.setup(name), read_annotations(run.storage, name)
    agreement, has_choices = Agreement(annotations), stored.decoding.choices or corpus.choices
    outputs: defaultdict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    sentences, losses, entries, reasons = {}, {}, [], Counter[tuple[str, str]]()
    for line, group in groupby(run.records(name, top=LIST_DEPTH), lambda record: record.line):
        records = list(group)
        sentence = sentences[line] = SentenceOutcomes()
        for record in records:
            sentence.add(record)
            # Among choices, the likeliest text is the model's answer.
            if search_kind(record.search).judged or (has_choices and search_kind(record.search).sums_texts):
                outputs[record.search, record.size][line] = best_text(record)
            if (record.search, record.size) == (ATTENTION, stored.main_beam):
                agreement.add(record)
            if record.status in ("skipped", "failed"):
                reasons[record.status, record.reason or "no reason stored"] += 1
        best, erring = best_known(records), [size for size, error in sentence.search_errors().items() if error]
        losses[line] = find_losses(records, best, erring) if best and erring else {}
        entries.append(browser_entry(records, sentence, losses[line]))
    return ReportedSetup(
        name=choice.label,
        corpus=corpus,
        summary=summarise_sentences(name, sentences.values()),
        sentences=sentences,
        outputs=dict(outputs),
        samples=_samples(run, name, sentences),
        run=run,
        stored_name=name,
        full_name=choice.full_name,
        stored=stored,
        entries=entries,
        reasons=reasons,
        annotations=annotations,
        agreement=agreement,
        losses=losses,
    )
