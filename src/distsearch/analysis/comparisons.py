"""Whether one search's outputs are better than another's, by a paired test on the lines that both have."""

import math
from collections.abc import Collection, Iterator

from distsearch.analysis.measures import Row
from distsearch.analysis.quality import Quality
from distsearch.analysis.results import Key
from distsearch.records.kinds import BEAM, DRAWS
from distsearch.runs.revise import USUAL_BEAM
from distsearch.scoring.significance import LEVEL, PairedTest, paired_test, sacrebleu_p_value

MIN_SENTENCES = 20  # fewer say too little of other text to call a winner
TOO_FEW, UNCLEAR = "too few lines", "unclear"


def compare(system: Quality, key: Key, baseline: Quality, baseline_key: Key) -> Row | None:
    """The difference is the system's score minus the baseline's. None if they share no line."""
    lines = system.lines.get(key, frozenset()) & baseline.lines.get(baseline_key, frozenset())
    if not lines:
        return None
    ours, theirs = system.resampled(key, lines), baseline.resampled(baseline_key, lines)
    row: Row = {"search": key[0], "size": key[1], "baseline_search": baseline_key[0], "baseline_size": baseline_key[1]}
    row |= {"metric": system.name, "sentences": len(lines), "score": ours.score, "baseline_score": theirs.score}
    row["difference"] = ours.score - theirs.score
    row["unproven"] = len(lines & (system.unproven(key) | baseline.unproven(baseline_key)))
    texts, their_texts = system.outputs(key), baseline.outputs(baseline_key)
    row["differing"] = sum(texts[line] != their_texts[line] for line in lines) if texts and their_texts else None
    row["sacrebleu_p_value"] = sacrebleu_p_value(ours, theirs) if len(lines) > 1 else None
    if len(lines) < MIN_SENTENCES:
        return row | dict.fromkeys(PairedTest._fields) | {"verdict": TOO_FEW}
    test = paired_test(ours, theirs)
    return row | test._asdict() | {"verdict": _verdict(test, system.direction.sign)}


def _verdict(test: PairedTest, sign: int) -> str:
    if test.p_value >= LEVEL:
        return UNCLEAR
    if not sign:
        return "higher" if test.low > 0 else "lower"
    return "better" if sign * test.low > 0 else "worse"


def within(quality: Quality, main_beam: int | None) -> Iterator[Row]:
    """Each other search against the main beam. Of the numbers of draws, only the largest."""
    fewer_draws = sorted(key for key in quality.lines if key[0] == DRAWS)[:-1]
    keys = sorted(quality.lines.keys() - fewer_draws)
    main = _nearest_beam(keys, main_beam or USUAL_BEAM) or keys[0]
    return filter(None, (compare(quality, key, quality, main) for key in keys if key != main))


def _nearest_beam(keys: Collection[Key], size: int) -> Key | None:
    """The main beam itself may have no scores, as when an outside metric was run on other beams only."""
    return min((key for key in keys if key[0] == BEAM), key=lambda key: abs(math.log(key[1] / size)), default=None)
