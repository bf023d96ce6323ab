"""The kinds of search. Code asks a kind for its traits, and names one only where it is about that kind alone."""

from collections.abc import Callable
from dataclasses import dataclass

# The values of a record's `search`.
GIVEN, BEAM, REFERENCE, EXACT, LENGTH, ATTENTION = "given", "beam", "reference", "exact", "length", "attention"
PROBABILITY, DRAWS, MBR, EVENT = "probability", "draws", "mbr", "event"


@dataclass(frozen=True, kw_only=True)
class SearchKind:
    # The field of `Searches` that holds its sizes, and so its option. None if a setup asks for it in another way.
    option: str | None = None
    sizes_of: str | None = None  # where that option is a switch: the field whose sizes it takes, or None for size 1
    by_model: bool = True  # its hypotheses have tokens and scores
    summarised: bool = True  # it has a row in the table of statistics
    n_best: bool = False  # its list is the best `size` outputs found, so its mass is worth comparing
    size_is_length: bool = False  # its one hypothesis has `size` tokens
    exported_alone: bool = False  # `export` has a flag that chooses it
    ranks_outputs: bool = False  # it lists distinct outputs by score, so it has their mass and a trace of the first
    provable: bool = False  # it ends as `proven`, or else out of budget
    competes: bool = False  # its first hypothesis is in the search space and scored as a beam's is, so it may beat one
    judged: bool = False  # metrics measure the quality of its first hypothesis
    gives_seeds: bool = False  # its stored hypotheses may start a later search's γ
    takes_seeds: bool = False
    sampled: bool = False  # its hypotheses are the distinct outputs of `size` draws, each with its `count`
    bounds_mass: bool = False  # it has a `mass_bound`, and its hypotheses are parts of that mass
    sums_texts: bool = False  # those are texts, with their tokenisations summed


# In the order in which a task lists its records.
SEARCH_KINDS = {
    GIVEN: SearchKind(by_model=False, judged=True),
    BEAM: SearchKind(
        option="beams",
        exported_alone=True,
        ranks_outputs=True,
        n_best=True,
        competes=True,
        judged=True,
        gives_seeds=True,
    ),
    DRAWS: SearchKind(option="draws", exported_alone=True, ranks_outputs=True, sampled=True, competes=True),
    MBR: SearchKind(option="mbr", sizes_of="draws", exported_alone=True, sampled=True, judged=True),
    REFERENCE: SearchKind(),
    EXACT: SearchKind(
        option="exact",
        exported_alone=True,
        ranks_outputs=True,
        n_best=True,
        provable=True,
        competes=True,
        judged=True,
        gives_seeds=True,
        takes_seeds=True,
    ),
    LENGTH: SearchKind(option="lengths", size_is_length=True, ranks_outputs=True, provable=True, competes=True),
    PROBABILITY: SearchKind(
        option="probability", exported_alone=True, provable=True, bounds_mass=True, sums_texts=True
    ),
    EVENT: SearchKind(option="events", exported_alone=True, provable=True, bounds_mass=True),
    ATTENTION: SearchKind(summarised=False),
}
_UNKNOWN = SearchKind()


def search_kind(name: str) -> SearchKind:
    """A run may hold a later release's kind. Its records are shown, and nothing is concluded from them."""
    return SEARCH_KINDS.get(name, _UNKNOWN)


def searches_where(holds: Callable[[SearchKind], object]) -> tuple[str, ...]:
    return tuple(name for name, kind in SEARCH_KINDS.items() if holds(kind))
