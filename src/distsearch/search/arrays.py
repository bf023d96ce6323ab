"""Array operations that serve all running searches at once. A *group* is the rows of one search."""

import hashlib
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Scalar = TypeVar("Scalar", bound=np.generic)
Table = TypeVar("Table", bound=NamedTuple)  # columns of equal length

NO_INTS: Ints = np.empty(0, np.int64)
NO_FLOATS: Floats = np.empty(0)
# `best_of` compares in float32. A value that it chose may lie below the one that it calls the least by this factor.
ROUNDING = 1 + 2**-22


def rows_of(table: Table, indices: Ints) -> Table:
    return table._make(column.take(indices) for column in table)


def joined(*tables: Table) -> Table:
    return tables[0]._make(map(np.concatenate, zip(*tables, strict=True)))


def parted(table: Table, chosen: Bools) -> tuple[Table, Table]:
    """The chosen rows, and the others."""
    return rows_of(table, chosen.nonzero()[0]), rows_of(table, (~chosen).nonzero()[0])


def lengthened(table: NDArray[Scalar], rows: int) -> NDArray[Scalar]:
    """With zeros at the end, which take no memory until they are used."""
    longer = np.zeros((rows, *table.shape[1:]), table.dtype)
    longer[: len(table)] = table
    return longer


def spans(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Ranges laid end to end: for each element the range that it is from, and its value."""
    ranges = np.arange(len(counts)).repeat(counts)
    return ranges, np.arange(len(ranges)) + (starts + counts - counts.cumsum())[ranges]


def run_starts(values: Ints) -> Ints:
    """Where each run of equal values begins."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes.nonzero()[0]


def best_of(groups: Ints, values: Floats, limits: Ints) -> tuple[Ints, Floats]:
    """The indices of each group's `limits[group]` highest values, and for each group the least of them.

    No value may be positive. Indices come by group and best first, and ties keep their order. The least is -inf for a
    group that has fewer values than its limit.
    """
    keys = groups << 31 | values.astype(np.float32).view(np.int32) & 0x7FFFFFFF  # a float's bits sort as its size does
    bits = len(values).bit_length()
    if len(limits).bit_length() + bits <= 32:  # sorting is several times as fast as argsort
        order = np.sort(keys << bits | np.arange(len(values))) & (1 << bits) - 1
    else:
        order = keys.argsort(kind="stable")
    counts = np.bincount(groups, minlength=len(limits))
    starts = counts.cumsum() - counts
    full = ((counts >= limits) & (limits > 0)).nonzero()[0]
    least = np.full(len(limits), -np.inf)
    least[full] = values[order[starts[full] + limits[full] - 1]]
    return order[spans(starts, np.minimum(counts, limits))[1]], least


def seed_of(draw_seed: int, source: str) -> int:
    digest = hashlib.blake2b(f"{draw_seed}:{source}".encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def scrambled(numbers: Ints) -> Ints:
    """MurmurHash3's finaliser. Neighbouring numbers give unrelated keys, and no two give the same."""
    bits = numbers.view(np.uint64)
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        bits = (bits ^ bits >> np.uint64(33)) * np.uint64(factor)
    return (bits ^ bits >> np.uint64(33)).view(np.int64)
