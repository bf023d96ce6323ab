"""Beams, exact search, MBR and draws, side by side on the same lines."""

from collections.abc import Iterator
from statistics import fmean

from distsearch.analysis.measures import Row, standard_error
from distsearch.analysis.quality import Quality
from distsearch.analysis.results import Key, Missing, Results
from distsearch.records.kinds import BEAM, DRAWS, EXACT, MBR

ORDER = (BEAM, EXACT, MBR, DRAWS)


def side_by_side(results: Results, quality: Quality | None) -> Iterator[Row]:
    """Without `quality`, it has lengths and logprobs alone."""
    keys = _decoders(results)
    lines = frozenset.intersection(*(_with_output(results, key) for key in keys))
    scored = {key: quality.lines[key] for key in keys if key in quality.lines} if quality else {}
    if not (lines := lines.intersection(*scored.values())):
        raise Missing("no line has an output of every search yet; run the job again to resume it")
    for key in keys:
        outputs = [_output(results, key, line) for line in sorted(lines)]
        unproven = len(results.unproven(key) & lines)
        row: Row = {"search": key[0], "size": key[1], "sentences": len(lines), "unproven": unproven}
        for name, values in zip(("length", "logprob"), zip(*outputs, strict=True), strict=True):
            row |= {name: fmean(values), f"{name}_sem": standard_error(values)}
        yield row | (quality.scored(key, lines) if quality and key in scored else {})


def _decoders(results: Results) -> list[Key]:
    """All exact lists start with the mode, and all numbers of draws estimate one mean, so one of each is enough."""
    sizes = {search: results.sizes(search) for search in ORDER}
    sizes[EXACT], sizes[DRAWS] = sizes[EXACT][:1], sizes[DRAWS][-1:]
    if not (keys := [(search, size) for search in ORDER for size in sizes[search]]):
        raise Missing("no search has outputs; run with --beams 1,4 --exact 1 --draws 16 --mbr")
    return keys


def _with_output(results: Results, key: Key) -> frozenset[int]:
    return frozenset(line for line, outcome in results.outcomes(*key) if outcome.best)


def _output(results: Results, key: Key, line: int) -> tuple[float, float]:
    """Its length and its logprob."""
    output = results.samples[key][line] if key[0] == DRAWS else results.sentences[line].outcomes[key].best
    assert output
    return output.length, output.logprob
