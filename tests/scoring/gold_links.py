"""The gold word links and fast_align's published outputs, in the folder `alignment` of the real test sets."""

import re

from distsearch.corpus import read_lines
from distsearch.corpus.links import parse_links


def published(folder, pair, name):
    sentences = map(parse_links, read_lines(str(folder / f"{pair}.fast_align.{name}")))
    return [{link[::-1] if name == "reverse" else link for link in links} for links in sentences]


def error_rate(folder, pair, sentences):
    """Och and Ney's alignment error rate. The gold counts from 1, and marks a merely possible link with p."""
    hits = total = 0
    for links, line in zip(sentences, read_lines(str(folder / f"{pair}.gold")), strict=True):
        gold = [(kind, (int(a) - 1, int(b) - 1)) for a, kind, b in re.findall(r"(\d+)([-p])(\d+)", line)]
        sure, possible = {link for kind, link in gold if kind == "-"}, {link for _, link in gold}
        hits += len(links & sure) + len(links & possible)
        total += len(links) + len(sure)
    return 1 - hits / total
