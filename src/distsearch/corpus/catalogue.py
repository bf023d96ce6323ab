"""Test sets that sacreBLEU knows by name. It downloads them into $SACREBLEU, or ~/.sacrebleu."""

import difflib

from distsearch.corpus.document import Role, Stream
from distsearch.corpus.files import read_bytes
from distsearch.corpus.names import Name
from distsearch.corpus.text import split_lines
from distsearch.records import UserError


def sacrebleu_streams(name: Name, role: Role) -> list[Stream]:
    language = name.location.rpartition("/")[2].partition("-")[2] if name.column != "src" else None
    return [
        Stream(split_lines(file, read_bytes(file)), brings_references=name.column is None, language=language)
        for file in _local_files(name, references=role == "reference")
    ]


def _local_files(name: Name, *, references: bool) -> list[str]:
    """The local files of the field that `name` picks; without one, of its references or its source."""
    from sacrebleu.dataset import DATASETS

    test_set, _, pair = name.location.rpartition("/")
    if name.location in DATASETS or not test_set:
        test_set, pair = name.location, ""
    if test_set not in DATASETS:
        close = ", ".join(difflib.get_close_matches(test_set, DATASETS)) or "wmt19"
        raise UserError(f"sacreBLEU has no test set {test_set!r}; try {close}, or see `sacrebleu --list`")
    dataset = DATASETS[test_set]
    if pair not in dataset.langpairs:
        raise UserError(f"write sacrebleu:{test_set}/PAIR, with one of these pairs: {', '.join(dataset.langpairs)}")
    try:
        if name.column is None:
            return list(dataset.get_reference_files(pair)) if references else [dataset.get_source_file(pair)]
        files = dict(zip(dataset.fieldnames(pair), dataset.get_files(pair), strict=True))
    except (OSError, SystemExit) as error:  # sacreBLEU exits on a bad checksum
        raise UserError(
            f"sacreBLEU could not fetch {test_set} ({error}); check the network, or point SACREBLEU at a folder with it"
        ) from None
    if name.column not in files:
        raise UserError(f"sacrebleu:{name.location} has no field {name.column!r}; it has {', '.join(files)}")
    return [files[name.column]]
