"""Test sets as users have them. docs/test-sets.md describes the forms of a file's name."""

from distsearch.corpus.assembly import read_corpus, read_outputs, read_setup_files
from distsearch.corpus.cells import LineFiles
from distsearch.corpus.m2 import Edit, M2Sentence, parse_m2
from distsearch.corpus.names import resolve
from distsearch.corpus.reading import read_lines, read_references, stream_lines, stream_pairs
from distsearch.corpus.selection import Selection, lot, parse_ranges
from distsearch.corpus.testset import METRICS, Corpus, Scoring

__all__ = [
    "METRICS",
    "Corpus",
    "Edit",
    "LineFiles",
    "M2Sentence",
    "Scoring",
    "Selection",
    "lot",
    "parse_m2",
    "parse_ranges",
    "read_corpus",
    "read_lines",
    "read_outputs",
    "read_references",
    "read_setup_files",
    "resolve",
    "stream_lines",
    "stream_pairs",
]
