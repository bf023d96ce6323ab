"""The data of the sentence browser, cut to a size that a page can carry."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from distsearch.analysis import SentenceOutcomes
from distsearch.analysis.events import estimate_text, numbers_of
from distsearch.analysis.kinds import KINDS, mode_kind
from distsearch.analysis.losses import Loss, trace_of
from distsearch.analysis.results import Results
from distsearch.analysis.rough import outer_range
from distsearch.corpus import Corpus
from distsearch.records import Hypothesis, Record
from distsearch.records.kinds import BEAM, DRAWS, EVENT, EXACT, GIVEN, MBR, PROBABILITY, REFERENCE, searches_where
from distsearch.report.formats import search_name
from distsearch.report.setup import Entry

LIST_DEPTH = 10
MAX_BYTES = 15_000_000
_WITHOUT_PROOF = {BEAM: "beams", DRAWS: "draws", PROBABILITY: "probability", EVENT: "event"}
_LISTS = ("list", DRAWS, MBR, "probable", "witnesses")  # an entry's tables whose rows start with a text
_SET_SIDE_BY_SIDE = searches_where(lambda kind: kind.judged or kind.sums_texts)
_FINDERS = searches_where(lambda kind: kind.competes or not kind.by_model)


def best_known(records: Sequence[Record]) -> Hypothesis | None:
    """One line's proven mode, or else the best output that any search found."""
    ranked, proven = _exact_list([record for record in records if record.search == EXACT])
    leaders = (record.hypotheses[0] for record in records if record.search in _FINDERS and record.hypotheses)
    return ranked[0] if proven else max(leaders, key=lambda each: each.score, default=None)


def browser_entry(records: Sequence[Record], sentence: SentenceOutcomes, losses: Mapping[int, Loss | None]) -> Entry:
    """One line's records, each cut to LIST_DEPTH hypotheses."""
    counted = [record for record in records if record.status not in ("skipped", "failed")]
    beams = [record for record in counted if record.search == BEAM]
    lists = [record for record in counted if record.search == EXACT]
    ranked, proven = _exact_list(lists)
    target = best_known(records)
    verdicts, cost = sentence.search_errors(), sentence.get(EXACT, 1)
    held = {beam.size: {each.token_ids for each in beam.hypotheses} for beam in beams}
    largest = {record.search: record for record in counted}  # records come in order of size
    probable = next((largest[search].hypotheses for search in (PROBABILITY, EVENT) if search in largest), ())
    trace = trace_of(records, target) if target else None
    marked = {
        size: [loss.step, loss.token, loss.margin, *token_span(target.text, trace.tokens, loss.step)]
        for size, loss in losses.items()
        if loss and target and trace and trace.tokens
    }
    return {
        "line": records[0].line,
        "status": _status(sentence, largest) if counted else records[0].status,
        "reasons": sorted({f"{record.status}: {record.reason}" for record in records if record.reason}),
        "states": cost and (cost.states if cost.floor is None else cost.floor),
        "cut_off": cost is not None and cost.floor is None,
        "outputs": [
            [record.hypotheses[0].text, search_name(record.search, record.size), sentence.is_unproven(record.key[2:])]
            for record in counted
            if record.search in _SET_SIDE_BY_SIDE and record.hypotheses
        ],
        "best": target.text if target else next((each.text for each in probable), None),
        "scores": {r.size: _score(r.hypotheses[0]) for r in counted if r.search == REFERENCE and r.hypotheses},
        "beams": [[*_beam(record, verdicts[record.size], target), marked.get(record.size)] for record in beams],
        "list": [[each.text, _score(each), [size for size in held if each.token_ids in held[size]]] for each in ranked],
        "proven": proven,
        **{search: _drawn(largest[search]) for search in (DRAWS, MBR) if search in largest},
        **(_probability(largest[PROBABILITY]) if PROBABILITY in largest else {}),
        **(_event(largest[EVENT]) if EVENT in largest else {}),
    }


def token_span(text: str, tokens: Sequence[str], step: int) -> tuple[int, int]:
    """Where the token of a step, from 1, stands in the text. Tokens were decoded alone, so they may lack their spaces.

    One that cannot be found, such as a blank or a part of a letter, gets all that lies between its neighbours.
    """
    if step == len(tokens) and not tokens[-1]:  # the stop token
        return len(text), len(text)
    spans, end = {}, 0
    for place, token in enumerate(map(str.strip, tokens), 1):
        if token and (start := text.find(token, end)) >= 0:
            end = start + len(token)
            spans[place] = start, end
    before = max((end for place, (_, end) in spans.items() if place < step), default=0)
    after = min((start for place, (start, _) in spans.items() if place > step), default=len(text))
    return spans.get(step, (before, after))


def _status(sentence: SentenceOutcomes, searches: Collection[str]) -> str:
    if EXACT in searches:
        return "proven" if sentence.mode else "no output exists" if sentence.has_no_output else "unproven"
    if GIVEN in searches:
        return "outside system"
    names = [name for search, name in _WITHOUT_PROOF.items() if search in searches]
    return f"{' and '.join(names)} only" if names else "no exact search"


def _drawn(record: Record) -> list[list[Any]]:
    """[text, score, count, the number of draws]."""
    drawn = sum(each.count or 0 for each in record.hypotheses) if record.status == "budget" else record.size
    return [[each.text, _score(each), each.count, drawn] for each in record.hypotheses]


def _probability(record: Record) -> Entry:
    assert record.mass is not None and record.mass_bound is not None
    bounds = outer_range(record.mass, record.mass_bound)
    return {
        "probability": [record.mass, bounds, record.status == "proven", record.proven or 0],
        "probable": [[each.text, math.exp(each.logprob)] for each in record.hypotheses],
    }


def _event(record: Record) -> Entry:
    assert record.mass is not None and record.mass_bound is not None
    shown = estimate_text(numbers_of(record)), outer_range(record.mass, record.mass_bound)
    return {
        "event": [record.estimate or record.mass, *shown, record.status],
        "witnesses": [[each.text, math.exp(each.logprob)] for each in record.hypotheses],
    }


def _exact_list(lists: Sequence[Record]) -> tuple[list[Hypothesis], int]:
    """The proven entries of the list that has most, then the best other entries of all; and how many are proven."""
    if not lists:
        return [], 0
    surest = max(lists, key=lambda record: record.proven or 0)
    proven = surest.proven or 0
    found = sorted((each for record in lists for each in record.hypotheses), key=lambda each: -each.score)
    distinct: dict[tuple[int, ...], Hypothesis] = {}
    for each in [*surest.hypotheses[:proven], *found]:
        distinct.setdefault(each.token_ids, each)
    return list(distinct.values())[:LIST_DEPTH], proven


def _score(hypothesis: Hypothesis) -> float:
    return round(hypothesis.score, 4)


def _beam(record: Record, error: bool | None, target: Hypothesis | None) -> list[Any]:
    """[size, text, score, mass, search error, the first token that is not the target's]."""
    if not record.hypotheses or target is None:
        return [record.size, None, None, 0, error, None]
    best = record.hypotheses[0]
    pairs = enumerate(zip(best.token_ids, target.token_ids, strict=False), 1)
    fork = next((position for position, (ours, theirs) in pairs if ours != theirs), None)
    return [record.size, best.text, _score(best), float(f"{record.mass or 0:.3g}"), error, fork]


def browser_json(setups: Sequence[tuple[Results, list[Entry]]]) -> tuple[str, str | None]:
    """JSON that is safe inside a script element, and a note if it had to be cut."""
    everything = [(results, entry) for results, entries in setups for entry in entries]
    for depth in (LIST_DEPTH, 3, 1):
        pieces = [_encode(results, entry, depth) for results, entry in everything]
        if (size := sum(len(piece.encode()) + 1 for piece in pieces)) <= MAX_BYTES:
            break
    stride = math.ceil(size / MAX_BYTES) or 1
    cuts = [f"lists stop at rank {depth}"] * (depth < LIST_DEPTH) + [f"one sentence in {stride} is shown"] * (
        stride > 1
    )
    note = f"To keep the page small, {' and '.join(cuts)}. The figures use every sentence." if cuts else None
    return f"[{','.join(pieces[::stride])}]", note


def _encode(results: Results, entry: Entry, depth: int) -> str:
    line, texts = entry["line"], dict[str | None, int]()

    def numbered(text: str | None) -> int:  # beams mostly repeat each other, so each text is stored once
        return texts.setdefault(text, len(texts))

    u = results.uncertainty.get(line) if len(results.references) > 1 else None
    shown = entry | {
        "setup": results.name,
        "source": results.corpus.sources[line - 1],
        "references": [each[line - 1] for each in results.references],
        **({"own": own} if (own := _own_values(results.corpus, line)) else {}),
        "kind": KINDS.get(mode_kind(results, line) or ""),
        "u": None if u is None else round(u, 3),
        "best": numbered(entry["best"]),
        **{name: [[numbered(text), *rest] for text, *rest in entry[name][:depth]] for name in _LISTS if name in entry},
        "outputs": [[numbered(text), *rest] for text, *rest in entry["outputs"]],
        "beams": [[size, numbered(text), *rest] for size, text, *rest in entry["beams"]],
        "texts": list(texts),
    }
    return json.dumps(shown, ensure_ascii=False, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")


def _own_values(corpus: Corpus, line: int) -> list[tuple[str, str]]:
    """The line's fields, choices and terms: one row for each text."""
    columns = {f"{{{name}}}": cells for name, cells in corpus.fields.items()}
    columns |= {name: cells for name, cells in (("choice", corpus.choices), ("term", corpus.terms)) if cells}
    cells = {name: column[line - 1] for name, column in columns.items()}
    return [(name, text) for name, cell in cells.items() for text in ([cell] if isinstance(cell, str) else cell)]
