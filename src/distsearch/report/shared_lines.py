"""Cutting the setups on one test set to the lines that all of them have, so that their numbers can be compared."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from distsearch.analysis.quality import Quality
from distsearch.analysis.results import Key, Missing
from distsearch.analysis.sentence import PartialOutcomes
from distsearch.analysis.tally import summarise_sentences
from distsearch.records.kinds import ATTENTION, search_kind
from distsearch.report.formats import count_of, search_name
from distsearch.report.labels import domain_labels
from distsearch.report.setup import ReportedSetup

Lines = dict[Key, frozenset[int]]  # for each search


def on_shared_lines(setups: Sequence[ReportedSetup]) -> list[ReportedSetup]:
    """In the same order. A setup without results takes no lines from the others."""
    groups, test_sets = defaultdict(list), domain_labels(setups)
    for setup in setups:
        if setup.sentences:
            groups[test_sets[setup.name]].append(setup)
    cut = {setup.name: setup for test_set, group in groups.items() for setup in _cut_group(group, test_set)}
    return [cut.get(setup.name, setup) for setup in setups]


def _cut_group(group: list[ReportedSetup], test_set: str) -> list[ReportedSetup]:
    shared = frozenset.intersection(*(frozenset(setup.sentences) for setup in group))
    if not shared:
        note = f"Not comparable: no line of {test_set} is in all its setups, so each is on its own lines."
        return [replace(setup, lines_note=note) for setup in group]
    own = [_searched(setup) for setup in group]
    searched = _common(own, shared)
    metrics = dict.fromkeys(quality.name for setup in group for quality in setup.qualities)
    scored = {
        metric: _common((each.lines for setup in group for each in setup.qualities if each.name == metric), shared)
        for metric in metrics
    }
    qualities = [quality for setup in group for quality in setup.qualities]
    if all(lines.items() <= searched.items() for lines in own) and all(
        quality.lines.items() <= scored[quality.name].items() for quality in qualities
    ):
        return group
    note = f"On the {count_of(len(shared), 'line')} of {test_set} that all its setups have"
    for key, lines in sorted(searched.items()):
        if (search_kind(key[0]).judged or search_kind(key[0]).sampled) and lines != shared:
            note += f"; {search_name(*key)} on {len(lines):,} of them"
    return [_cut(setup, searched, scored, f"{note}.") for setup in group]


def _searched(setup: ReportedSetup) -> Lines:
    lines = defaultdict(set)
    for line, sentence in setup.sentences.items():
        for key in sentence.outcomes:
            lines[key].add(line)
    return {key: frozenset(found) for key, found in lines.items()}


def _common(setups: Iterable[Lines], shared: frozenset[int]) -> Lines:
    """For each search, the shared lines on which every setup that ran this search has it."""
    common: Lines = {}
    for lines in setups:
        common |= {key: common.get(key, shared) & found for key, found in lines.items()}
    return common


def _cut(setup: ReportedSetup, searched: Lines, scored: Mapping[str, Lines], note: str) -> ReportedSetup:
    sentences = {
        line: PartialOutcomes(sentence, keys)
        for line, sentence in setup.sentences.items()
        if (keys := {key for key in sentence.outcomes if line in searched[key]})
    }
    outputs = {key: {line: texts[line] for line in sorted(searched[key])} for key, texts in setup.outputs.items()}
    cut = replace(
        setup,
        summary=summarise_sentences(setup.stored_name, sentences.values()),
        sentences=dict(sentences),
        outputs={key: texts for key, texts in outputs.items() if texts},
        agreement=setup.agreement.on(searched.get((ATTENTION, setup.stored.main_beam or 0), ())),
        verdicts=dict(setup.verdicts),
        uncut=setup,
        lines_note=note,
    )
    for metric, verdict in setup.verdicts.items():
        if isinstance(verdict, Quality):
            try:
                lines = {key: scored[metric][key] & searched[key] for key in verdict.lines}
                cut.verdicts[metric] = verdict.on(cut, lines)
            except Missing as missing:
                cut.verdicts[metric] = missing
    return cut
