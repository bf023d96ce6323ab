"""From parallel text to token ids on disk: the development pairs, the fraction and the filters."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from py3langid.langid import MODEL_FILE, LanguageIdentifier
from pydantic import BaseModel

from distsearch.corpus import lot, stream_pairs
from distsearch.models.text.codec import TextCodec
from distsearch.records import UserError
from distsearch.runs.remote import PatientOpener
from distsearch.training.recipe import TrainingStage

STORAGE_PATIENCE = 600  # seconds
MAX_HELD_OUT = 1000
HELD_OUT_STRIDE = 20  # at most one pair in so many is held out
FILTERS = ("blank", "length", "ratio", "language")
_CHUNK = 2000
Pair = tuple[str, str]


class Survey(NamedTuple):
    pairs: int
    digest: str  # of the text, development pairs included


class PairCounts(BaseModel):
    """read = held_out + outside_fraction + the dropped + pairs. A pair counts for the first filter that drops it."""

    read: int
    held_out: int
    outside_fraction: int
    dropped: dict[str, int]
    pairs: int
    dev_pairs: int

    def __str__(self) -> str:
        losses = {"held out": self.held_out, "outside the fraction": self.outside_fraction}
        losses |= {f"dropped for {name}" if name != "blank" else name: count for name, count in self.dropped.items()}
        listed = ", ".join(f"{count:,} {name}" for name, count in losses.items())
        return f"{self.pairs:,} of {self.read:,} pairs kept ({listed}); {self.dev_pairs:,} development pairs"


def read_pairs(sources: Sequence[str], targets: Sequence[str]) -> Iterator[Pair]:
    for source, target in zip(sources, targets, strict=True):
        yield from stream_pairs(source, target, PatientOpener(STORAGE_PATIENCE))


def survey(stage: TrainingStage) -> Survey:
    """One pass that meets every mistake in the files before any slow work starts."""
    _language_check(stage.languages)
    digest, counts = hashlib.sha256(), Counter[int]()
    for part, files in enumerate([(stage.source, stage.target), (stage.dev_source, stage.dev_target)]):
        for source, target in read_pairs(*files):
            digest.update(f"{part}{source}\n{target}\n".encode())
            counts[part] += 1
    return Survey(counts[0], digest.hexdigest())


def prepare(stage: TrainingStage, total: int, codec: TextCodec, seed: int, folder: Path) -> PairCounts:
    """Writes the `train` and `dev` pairs that `TokenPairs` reads."""
    stride = max(HELD_OUT_STRIDE, -(-total // MAX_HELD_OUT))
    held_out: list[Pair] = []

    def chosen() -> Iterator[Pair]:
        for number, pair in enumerate(read_pairs(stage.source, stage.target), 1):
            if not stage.dev_source and number % stride == 1:
                held_out.append(pair)
            elif lot(seed, number) < stage.fraction:
                yield pair

    train = _write(chosen(), stage, codec, folder / "train")
    dev = iter(held_out) if held_out else read_pairs(stage.dev_source, stage.dev_target)
    counts = PairCounts(
        read=total,
        held_out=len(held_out),
        outside_fraction=total - len(held_out) - train.total(),
        dropped={name: train[name] for name in FILTERS if name != "language" or stage.languages},
        pairs=train["kept"],
        dev_pairs=_write(dev, stage, codec, folder / "dev")["kept"],
    )
    if not counts.pairs or not counts.dev_pairs:
        raise UserError(f"too little is left to train on: {counts}; give more data or loosen the filters")
    return counts


def _language_check(languages: Sequence[str]) -> Callable[[Pair], bool]:
    if not languages:
        return lambda pair: True
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    if unknown := [code for code in languages if code not in identifier.labels]:
        raise UserError(f"languages has {unknown[0]!r}, but the codes are {', '.join(sorted(identifier.labels))}")
    return lambda pair: all(identifier.classify(text)[0] == code for text, code in zip(pair, languages, strict=True))


def _write(pairs: Iterator[Pair], stage: TrainingStage, codec: TextCodec, path: Path) -> Counter[str]:
    """Counts the pairs by their fate. `.ids` holds each source and then its target, and `.ends` where each ends."""
    in_languages = _language_check(stage.languages)
    prompt_tokens = len(codec.encode_pairs([""], [""])[0][0]) - 1
    fates, written = Counter[str](), 0

    def fate(pair: Pair, source: int, target: int) -> str:
        if not pair[0].strip() or not pair[1].strip():
            return "blank"
        if source > min(stage.max_length, codec.max_source) or target > min(stage.max_length, codec.max_length):
            return "length"
        shorter, longer = sorted((source - prompt_tokens, target))
        if longer > stage.max_ratio * shorter:
            return "ratio"
        return "kept" if in_languages(pair) else "language"

    with path.with_suffix(".ids").open("wb") as id_file, path.with_suffix(".ends").open("wb") as end_file:
        array("q", [0]).tofile(end_file)
        while chunk := list(islice(pairs, _CHUNK)):
            ids, ends = array("i"), array("q")
            for pair, sides in zip(chunk, codec.encode_pairs(*zip(*chunk, strict=True)), strict=True):
                fates[found := fate(pair, *map(len, sides))] += 1
                for side in sides if found == "kept" else ():
                    ids.extend(side)
                    ends.append(written + len(ids))
            written += len(ids)
            ids.tofile(id_file)
            ends.tofile(end_file)
    return fates


class TokenPairs:
    """Mapped from disk, so a corpus may be larger than memory."""

    def __init__(self, path: Path) -> None:
        self._ids = np.memmap(path.with_suffix(".ids"), np.int32, "r")
        self._ends = np.memmap(path.with_suffix(".ends"), np.int64, "r")

    def __len__(self) -> int:
        return len(self._ends) // 2

    def __getitem__(self, number: int) -> tuple[list[int], list[int]]:
        start, middle, end = self._ends[2 * number : 2 * number + 3]
        return self._ids[start:middle].tolist(), self._ids[middle:end].tolist()

    def lengths(self, numbers: "np.typing.NDArray[np.int64]") -> "np.typing.NDArray[np.int64]":
        """Of each pair's longer side."""
        start, middle, end = (self._ends[2 * numbers + place] for place in range(3))
        return np.asarray(np.maximum(middle - start, end - middle))
