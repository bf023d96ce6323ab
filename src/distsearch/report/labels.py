"""Which system and which test set each setup is, for the sections that compare them."""

from collections import Counter
from collections.abc import Sequence

from distsearch.corpus.names import without_form
from distsearch.report.loading import Setup


def domain_labels(setups: Sequence[Setup]) -> dict[str, str]:
    """By setup. Equal sources share a label: the test set's name in the job, or else the file's."""
    candidates: dict[str, list[str]] = {}
    for setup in sorted(setups, key=lambda setup: "@" not in setup.name):
        path = without_form(setup.stored.source_name) or setup.name
        first = setup.name.rpartition("@")[2] if "@" in setup.name else path.rpartition("/")[2]
        candidates.setdefault(setup.sources_digest, [first, path, setup.name])
    uses = Counter(name for names in candidates.values() for name in set(names))
    labels = {digest: next((n for n in names if uses[n] == 1), names[-1]) for digest, names in candidates.items()}
    return {setup.name: labels[setup.sources_digest] for setup in setups}


def system_labels(setups: Sequence[Setup]) -> dict[str, str]:
    """By setup: the system's name in the job, or else the model's. Setups that this confuses keep their own names."""

    def label(setup: Setup) -> str:
        if "@" in setup.name or not setup.stored.model:
            return setup.name.rpartition("@")[0] or setup.name
        return setup.stored.model.rstrip("/").rpartition("/")[2] + penalty_suffix(setup)

    uses = Counter((label(setup), setup.sources_digest) for setup in setups)
    return {s.name: label(s) if uses[label(s), s.sources_digest] == 1 else s.name for s in setups}


def penalty_suffix(setup: Setup) -> str:
    penalty = setup.stored.decoding.length_penalty
    return f", length penalty {penalty:g}" if penalty else ""
