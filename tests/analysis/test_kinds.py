"""The sentences here are model-written."""

import pytest

from distsearch.analysis import Tally
from distsearch.analysis.kinds import mode_kind
from distsearch.analysis.results import Results
from distsearch.corpus import Corpus
from tests.analysis.made import record

SOURCE, REFERENCE = "We do n't see a lot of birds here .", "Wir sehen hier nicht viele Vögel."


@pytest.mark.parametrize(
    ("mode", "reference", "greedy", "kind"),
    [
        ("", REFERENCE, REFERENCE, "empty"),
        ("We don't see a lot of birds here.", REFERENCE, REFERENCE, "copy"),
        ("We don't see alot of birds here.", REFERENCE, REFERENCE, "other"),
        ("we don't see a lot of birds here.", REFERENCE, REFERENCE, "other"),
        ("Wir sehen hier, wir sehen hier Vögel.", REFERENCE, REFERENCE, "repeating"),
        ("Wir sehen nie nie nie viele Vögel.", REFERENCE, REFERENCE, "repeating"),
        ("我们很少看到鸟看到鸟。", "我们很少看到鸟。", "鸟", "repeating"),
        ("Wir sehen sehr, sehr wenige Vögel.", REFERENCE, REFERENCE, "other"),
        ("Nie, nie, nie sehen wir Vögel.", "Nie, nie, nie sieht man Vögel.", REFERENCE, "other"),
        ("Wir sehen.", REFERENCE, "Wir.", "short"),
        ("Wir sehen.", None, REFERENCE, "short"),
        ("Few birds.", None, "Few birds here.", "other"),
    ],
)
def test_what_a_mode_is(mode, reference, greedy, kind):
    tally = Tally([record(1, "beam", 1, (greedy, -2.0)), record(1, "exact", 1, (mode, -1.0))])
    corpus = Corpus(sources=[SOURCE], references=[[reference]] if reference else [])
    outputs = {("beam", 1): {1: greedy}, ("exact", 1): {1: mode}}
    assert mode_kind(Results("mt", corpus, tally.snapshot()["mt"], tally.sentences["mt"], outputs), 1) == kind
