"""Word links in Pharaoh format: "0-0 2-1" links source word 0 to output word 0, and source word 2 to output word 1."""

import re
from collections.abc import Iterable, Sequence

from distsearch.corpus.document import Stream
from distsearch.corpus.files import Opener, open_directly
from distsearch.corpus.parallel import line_up
from distsearch.corpus.reading import read_lines
from distsearch.records import UserError

Link = tuple[int, int]
_LINK = re.compile(r"[0-9]{1,6}-[0-9]{1,6}")


def parse_links(text: str) -> set[Link]:
    return {(int(source), int(output)) for source, _, output in (link.partition("-") for link in text.split())}


def format_links(links: Iterable[Link]) -> str:
    return " ".join(f"{source}-{output}" for source, output in sorted(links))


def read_links(name: str, sources: tuple[str, Sequence[str]], opener: Opener = open_directly) -> list[str]:
    """A line for each line of `sources`, which are a name and its sentences. A blank one has no links."""
    lines = read_lines(name, opener)
    line_up([Stream(sources[1], sources[0]), Stream(lines, name)])
    lines = (lines + [""] * len(sources[1]))[: len(sources[1])]  # either file may end with blank lines
    for number, line in enumerate(lines, 1):
        if wrong := next((link for link in line.split() if not _LINK.fullmatch(link)), None):
            raise UserError(f"{name} line {number} has {wrong[:40]!r}; write each link as SOURCE-OUTPUT, as in 0-0 2-1")
    return lines


def require_within(name: str, number: int, links: str, source: str, output: str) -> None:
    counts = len(source.split()), len(output.split())
    for link in sorted(parse_links(links)):
        if link[0] >= counts[0] or link[1] >= counts[1]:
            raise UserError(
                f"{name} line {number} has the link {format_links([link])}, but that source has {counts[0]} words and "
                f"its output {counts[1]}; count words between spaces, from 0, with the source first"
            )
