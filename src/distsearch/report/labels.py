"""Which system and which test set each setup is, for the sections that compare them."""

from collections import Counter
from collections.abc import Sequence

from distsearch.corpus.names import without_form
from distsearch.report.setup import ReportedSetup


def domain_labels(setups: Sequence[ReportedSetup]) -> dict[str, str]:
    """By setup. Equal sources share a label: the test set's name in the job, or else the file's."""
    candidates: dict[str, list[str]] = {}
    for setup in sorted(setups, key=lambda setup: "@" not in setup.full_name):
        path = without_form(setup.stored.source_name) or setup.name
        first = setup.full_name.rpartition("@")[2] if "@" in setup.full_name else path.rpartition("/")[2]
        candidates.setdefault(setup.sources_digest, [first, path, setup.name])
    uses = Counter(name for names in candidates.values() for name in set(names))
    labels = {digest: next((n for n in names if uses[n] == 1), names[-1]) for digest, names in candidates.items()}
    return {setup.name: labels[setup.sources_digest] for setup in setups}


def system_labels(setups: Sequence[ReportedSetup]) -> dict[str, str]:
    """By setup: the system's name in the job, or else the model's.

    Setups keep their own names if two on one test set would get the same, or if --setup labelled a system's only one.
    """

    def label(setup: ReportedSetup) -> str:
        name = setup.name if "@" in setup.name else setup.full_name
        if "@" in name or not setup.stored.model:
            return name.rpartition("@")[0] or name
        return setup.stored.model.rstrip("/").rpartition("/")[2] + penalty_suffix(setup)

    uses = Counter((label(setup), setup.sources_digest) for setup in setups)
    sizes = Counter(map(label, setups))

    def keeps_name(setup: ReportedSetup) -> bool:
        labelled = setup.name != setup.full_name and "@" not in setup.name
        return uses[label(setup), setup.sources_digest] > 1 or (labelled and sizes[label(setup)] == 1)

    return {setup.name: setup.name if keeps_name(setup) else label(setup) for setup in setups}


def penalty_suffix(setup: ReportedSetup) -> str:
    penalty = setup.stored.decoding.length_penalty
    return f", length penalty {penalty:g}" if penalty else ""
