"""Word links: eflomal (Östling and Tiedemann 2016) in both directions, joined by grow-diag-final-and (Koehn 2005)."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from distsearch.corpus.links import Link, parse_links

Pair = tuple[Sequence[str], Sequence[str]]  # a source's words and its translation's
_NEIGHBOURS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


def align(pairs: Sequence[Pair], further: Iterable[Pair] = ()) -> list[set[Link]]:
    """Links for `pairs`, learnt from them and from `further` text. eflomal samples, so two calls differ a little."""
    import eflomal

    def text(pair: Pair) -> tuple[str, str]:
        return " ".join(pair[0]).lower(), " ".join(pair[1]).lower()

    # A repeated pair would teach the aligner its own guess.
    distinct = list(dict.fromkeys(text(pair) for pair in (*pairs, *further) if all(pair)))
    if not any(map(all, pairs)):
        return [set() for _ in pairs]
    with tempfile.TemporaryDirectory() as folder:
        forward, reverse = Path(folder, "forward"), Path(folder, "reverse")
        sides = [source for source, _ in distinct], [target for _, target in distinct]
        eflomal.Aligner().align(*sides, links_filename_fwd=str(forward), links_filename_rev=str(reverse), quiet=True)
        both = zip(forward.read_text().splitlines(), reverse.read_text().splitlines(), strict=True)
        found = dict(zip(distinct, both, strict=True))
    return [grow_diag_final_and(*map(parse_links, found.get(text(pair), ("", "")))) for pair in pairs]


def grow_diag(forward: set[Link], reverse: set[Link]) -> set[Link]:
    """From the links that both directions have, add neighbours that either has while one of their words is free."""
    links, either, size = forward & reverse, forward | reverse, -1
    sources, outputs = {source for source, _ in links}, {output for _, output in links}
    while size < len(links):
        size = len(links)
        for source, output in sorted(either - links):
            free = source not in sources or output not in outputs
            if free and any((source + across, output + down) in links for across, down in _NEIGHBOURS):
                links.add((source, output))
                sources.add(source)
                outputs.add(output)
    return links


def grow_diag_final_and(forward: set[Link], reverse: set[Link]) -> set[Link]:
    """Then add any link of either direction whose words are both still free."""
    links = grow_diag(forward, reverse)
    for source, output in (*sorted(forward), *sorted(reverse)):
        if all(source != taken[0] and output != taken[1] for taken in links):
            links.add((source, output))
    return links
