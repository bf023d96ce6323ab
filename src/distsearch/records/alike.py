"""Which lines start alike. Searched together, they share the keys and values of that start."""

from collections.abc import Sequence
from os.path import commonprefix

ALIKE = 64  # characters, past those that all lines start with


def alike_groups(texts: Sequence[str]) -> list[list[int]]:
    """Of indices, in the order of each group's first. Texts that have no like thus keep their order."""
    ranked = sorted(range(len(texts)), key=texts.__getitem__)
    length = ALIKE + len(commonprefix([texts[index] for index in ranked[:1] + ranked[-1:]]))  # noqa: RUF071 (not paths)
    groups: dict[str, list[int]] = {}
    for index in ranked:
        groups.setdefault(texts[index][:length], []).append(index)
    return sorted(groups.values(), key=min)
