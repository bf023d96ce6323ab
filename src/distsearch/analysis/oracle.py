"""Oracle quality: the corpus score if every line took the entry of its list that has the best sentence score."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby

from distsearch.analysis.judges import most_entries
from distsearch.analysis.quality import Quality
from distsearch.analysis.results import Key
from distsearch.records import Record, UserError


@dataclass
class Oracle:
    scores: dict[Key, float] = field(default_factory=dict)
    lacking: str | None = None  # why some lists have no score


def find_oracle(quality: Quality, read: Callable[[int], Iterable[Record]], unlimited: bool = False) -> Oracle:
    """`read(n)` gives the setup's records in order, cut to n entries each. A list is scored whole or not at all."""
    scorer, sign = quality.scorer, quality.direction.sign
    oracle = Oracle({(row["search"], 1): row["score"] for row in quality.rows if row["size"] == 1})
    keys = sorted(quality.lines.keys() - oracle.scores.keys(), key=lambda key: key[::-1])
    if keys and scorer is None:
        oracle.lacking = f"{quality.metric} has no oracle for longer lists, since only their best outputs were scored"
    if scorer is None:
        return oracle
    limit = most_entries(quality.name)
    while not unlimited and sum(key[1] * len(quality.lines[key]) for key in keys) > limit:
        longest = keys.pop()[1]
        oracle.lacking = f"the {quality.metric} oracle of lists of {longest:,} or more takes long; add --all-oracles"
    if not keys:
        return oracle
    chosen: defaultdict[Key, dict[int, str]] = defaultdict(dict)
    try:
        for line, records in groupby(read(keys[-1][1]), lambda record: record.line):
            lists = {(record.search, record.size): [each.text for each in record.hypotheses] for record in records}
            lists = {key: lists.get(key) or [""] for key in keys if line in quality.lines[key]}
            if texts := list({text for entries in lists.values() for text in entries}):
                scores = scorer.sentence_scores(line, texts)
                merits = {text: sign * score for text, score in zip(texts, scores, strict=True)}
                for key, entries in lists.items():
                    chosen[key][line] = max(entries, key=merits.__getitem__)  # of equals, the model's favourite
    except UserError as error:
        return Oracle(oracle.scores, f"no {quality.metric} oracle: {error}")
    oracle.scores |= {key: scorer.measure(outputs).score for key, outputs in chosen.items()}
    return oracle
