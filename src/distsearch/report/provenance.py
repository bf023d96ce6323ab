"""What a reader needs in order to repeat a setup."""

import re
from dataclasses import asdict
from importlib import metadata

from distsearch.records import Decoding
from distsearch.records.kinds import BEAM, DRAWS, EXACT, MBR, searches_where
from distsearch.report.setup import ReportedSetup

_ITEMS_SHOWN = 10


def provenance(setup: ReportedSetup) -> dict[str, str]:
    stored, usual = setup.stored, asdict(Decoding())
    provable = searches_where(lambda kind: kind.provable)
    budgets = sorted({o.budget for each in setup.sentences.values() for _, o in each.of_kind(*provable)})
    settings = {
        name: value for name, value in asdict(stored.decoding).items() if value != usual[name] or name == "dtype"
    }
    facts = {
        "Run": re.sub(r"(?<=://)[^/]*@", "", setup.run.uri),  # a URI may hold a password
        "Setup": setup.stored_name if setup.name != setup.full_name else "",
        "Model": (stored.model or "none: an outside system's outputs")
        + (f" at {stored.revision}" if stored.revision else ""),
        "Decoding": ", ".join(f"{name} = {_shortened(value)}" for name, value in settings.items()),
        "Lines": f"{len(setup.sentences):,} of {len(setup.corpus.sources):,}",
        "References": str(len(setup.references)),
        "Beam sizes": ", ".join(map(str, setup.sizes(BEAM))),
        "Exact lists": ", ".join(map(str, setup.sizes(EXACT))),
        "Draws": ", ".join(map(str, setup.sizes(DRAWS))),
        "MBR": ", ".join(map(str, setup.sizes(MBR))),
        "Budget (states)": "; ".join(f"{budget:,}" for budget in budgets or [stored.searches.budget]),
        "Fingerprint": ", ".join(f"{part} {digest[:12]}" for part, digest in stored.fingerprint.items()),
        "Searched with": ", ".join(f"{name} {version}" for name, version in setup.run.manifest.versions.items()),
    }
    if setup.outside:
        facts["Decoding"] = facts["Budget (states)"] = facts["Searched with"] = ""
    if setup.annotations.links:
        facts["Word links"] = "eflomal, grow-diag-final-and" if setup.annotations.aligned_with else "given"
    facts["Metric"] = "; ".join(f"{quality.metric}, {quality.signature}" for quality in setup.qualities)
    return {name: text for name, text in facts.items() if text}


def _shortened(value: object) -> str:
    """A list of choices or a schema may have thousands of lines."""
    if isinstance(value, tuple) and len(value) > _ITEMS_SHOWN:
        return (
            f"({', '.join(map(repr, value[:_ITEMS_SHOWN]))}, and {len(value) - _ITEMS_SHOWN:,} more in manifest.json)"
        )
    return repr(value)


def report_versions() -> str:
    names = ("distsearch", "sacrebleu", "Levenshtein", "scipy", "matplotlib")
    return ", ".join(f"{name} {metadata.version(name)}" for name in names)
