"""Line-aligned text files for outside metrics, and their sentence scores on the way back.

    DIR/SETUP/lines.txt, source.txt, reference-1.txt...
    DIR/SETUP/outputs/beam-4.txt       written by the export
    DIR/SETUP/outputs/beam-4.NAME      the scores of the metric NAME

Scores lie beside the texts that they judge, so a report can check that those texts are still the run's.
"""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from distsearch.corpus import Corpus, parse_m2
from distsearch.corpus.document import Stream
from distsearch.corpus.files import read_bytes
from distsearch.corpus.parallel import line_up
from distsearch.corpus.text import split_lines
from distsearch.records import Record, UserError
from distsearch.records.kinds import search_kind
from distsearch.runs.reader import Run

log = logging.getLogger(__name__)

SearchKey = tuple[str, int]  # search, size
BestOutputs = Mapping[SearchKey, Mapping[int, str]]  # by line


def best_text(record: Record) -> str:
    return record.hypotheses[0].text if record.hypotheses else ""


def one_line(text: str) -> str:
    return " ".join(text.splitlines())


def setup_folder(folder: Path, setup: str) -> Path:
    """A setup's name may hold anything, so what could leave the folder is written as in a URL."""
    return folder / re.sub(r'^\.|[%/\\:*?"<>|]', lambda found: f"%{ord(found[0]):02X}", setup)


def _output_file(folder: Path, key: SearchKey, ending: str = "txt") -> Path:
    return folder / "outputs" / f"{key[0]}-{key[1]}.{ending}"


def write_aligned(run: Run, folder: Path, setups: Sequence[str], search: str | None, size: int | None) -> list[Path]:
    """Returns each setup's folder. Nothing is overwritten, since scores of the old text would pass for the new."""
    files: dict[Path, bytes] = {}
    for name in setups:
        outputs: defaultdict[SearchKey, dict[int, str]] = defaultdict(dict)
        for record in run.records(name, search, size, top=1):
            if search or search_kind(record.search).judged:
                outputs[record.search, record.size][record.line] = best_text(record)
        for path, lines in _files(setup_folder(folder, name), name, run.test_set(name), outputs).items():
            files[path] = "".join(f"{one_line(line)}\n" for line in lines).encode()
    if not files:
        raise UserError(f"{run.uri} has no outputs to export yet; run the job to resume it")
    if changed := next((path for path, data in files.items() if path.exists() and path.read_bytes() != data), None):
        raise UserError(f"{changed} exists with other text; remove the earlier export, or choose another --to")
    for path, data in files.items():
        write_whole(path, [data])
    return list(dict.fromkeys(path.parent for path in files if path.name == "lines.txt"))


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    """The file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _files(folder: Path, setup: str, corpus: Corpus, outputs: BestOutputs) -> dict[Path, list[str]]:
    searched = sorted({line for texts in outputs.values() for line in texts})
    lines = [line for line in searched if corpus.is_scored(line)]
    if len(lines) < len(searched):
        log.warning("%s: %s line(s) have no reference and are left out", setup, f"{len(searched) - len(lines):,}")
    if not lines:
        log.warning("%s has no outputs to export", setup)
        return {}
    files = {folder / "lines.txt": [*map(str, lines)], folder / "source.txt": [corpus.sources[n - 1] for n in lines]}
    for number, texts in enumerate(corpus.metric_references, 1):
        # A text file cannot leave a reference out. Repeating another changes neither BLEU nor chrF; a blank could.
        files[folder / f"reference-{number}.txt"] = [
            corpus.metric_references_of(line)[0] if (text := texts[line - 1]) is None else text for line in lines
        ]
    if corpus.m2:
        gold = parse_m2(corpus.m2)
        files[folder / "reference.m2"] = [row for line in lines for row in (*gold[line - 1].block.split("\n"), "")]
    for key, found in sorted(outputs.items()):
        files[_output_file(folder, key)] = [found.get(line, "") for line in lines]
        if lacking := sum(line not in found for line in lines):
            log.warning(
                "%s: %s %s has not searched %s of the %s lines, which are left empty and would lower a corpus score; "
                "finish the run, or export that search alone",
                *(setup, *key, f"{lacking:,}", f"{len(lines):,}"),
            )
    return files


def read_scores(folder: Path, metric: str, corpus: Corpus, outputs: BestOutputs) -> dict[SearchKey, dict[int, float]]:
    """Sentence scores by search and line, for each search that has a file of them in one setup's `folder`."""
    scores = {}
    for key, texts in outputs.items():
        path, exported = _output_file(folder, key, metric), _output_file(folder, key)
        if not path.exists():
            continue
        rows = {number: row for row, number in enumerate(_read(folder / "lines.txt").texts)}
        lines = {line: rows.get(str(line), -1) for line in texts if corpus.is_scored(line)}
        expected = {folder / "source.txt": {line: corpus.sources[line - 1] for line in lines}, exported: texts}
        for number, references in enumerate(corpus.metric_references, 1):
            given = {line: text for line in lines if (text := references[line - 1]) is not None}
            expected[folder / f"reference-{number}.txt"] = given
        for file, wanted in expected.items():
            found = _read(file).texts
            for line, row in lines.items():
                if not 0 <= row < len(found) or (line in wanted and found[row] != _as_read(wanted[line])):
                    raise UserError(
                        f"{file} does not hold the run's text for line {line}, so the scores in {path.name} are of "
                        "other sentences; export the run to a new folder, and score that"
                    )
        written = _read(exported)
        numbers = line_up([Stream(["output"] * len(written.texts), written.name), _read(path)])[1].texts
        values = [_number(path, row, text or "") for row, text in enumerate(numbers, 1)]
        scores[key] = {line: values[row] for line, row in lines.items()}
    return scores


def _read(path: Path) -> Stream:
    return Stream(split_lines(str(path), read_bytes(str(path))), str(path))


def _as_read(text: str) -> str:
    return one_line(text).lstrip("\ufeff")


def _number(path: Path, row: int, text: str) -> float:
    if re.fullmatch(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", text.strip()) and math.isfinite(float(text)):
        return float(text)
    raise UserError(f"{path} line {row} is {text[:60]!r}; each line must hold one number alone, such as 0.8125")
