"""What a methods section needs in order to describe a setup, defaults included."""

from collections.abc import Collection
from importlib import metadata

from distsearch.analysis.quality import Quality
from distsearch.corpus import Selection
from distsearch.records import Decoding
from distsearch.records.kinds import search_kind, searches_where
from distsearch.records.options import declared
from distsearch.records.settings import DEFAULT_MAX_LENGTH
from distsearch.report.formats import search_name
from distsearch.report.setup import ReportedSetup
from distsearch.runs.manifest import format_ranges

_ITEMS_SHOWN = 10
_RANGES_SHOWN = 30


def provenance(setup: ReportedSetup) -> dict[str, str]:
    stored = setup.stored
    models = (member.model + (f" at {member.revision}" if member.revision else "") for member in stored.members)
    facts = {
        "Run": setup.run.uri,
        "Setup": setup.stored_name if setup.name != setup.full_name else "",
        "Model": " + ".join(models) or "none: an outside system's outputs",
        "Training pairs": f"{stored.train_size:,}" if stored.train_size else "",
        "Source": stored.source_name,
        "Other files": "\n".join(f"{key}: {', '.join(names)}" for key, names in stored.file_names.items()),
        "Lines": _lines(setup),
        "Chosen by": _selection(stored.selection),
        "References": str(len(setup.references)),
        **({} if setup.outside else _search(setup)),
        "Metric": "\n".join(map(_metric, setup.qualities)),
        "Fingerprint": ", ".join(f"{part} {digest[:12]}" for part, digest in stored.fingerprint.items()),
    }
    if setup.annotations.links:
        facts["Word links"] = "eflomal, grow-diag-final-and" if setup.annotations.aligned_with else "given"
    return {name: text for name, text in facts.items() if text}


def _lines(setup: ReportedSetup) -> str:
    count, total = len(setup.sentences), len(setup.corpus.sources)
    ranges = format_ranges(setup.sentences).split(",")
    which = ",".join(ranges[:_RANGES_SHOWN]) + ", and more in manifest.json" * (len(ranges) > _RANGES_SHOWN)
    return f"{count:,} of {total:,}" + (f": {which}" if 0 < count < total else "")


def _selection(selection: Selection) -> str:
    given = {"first": selection.first, "sample": selection.sample, "seed": selection.seed if selection.sample else None}
    return ", ".join(f"{name} = {value}" for name, value in given.items() if value is not None)


def _search(setup: ReportedSetup) -> dict[str, str]:
    keys = [(each.search, each.size) for each in setup.summary.lists if search_kind(each.search).option]
    provable = searches_where(lambda kind: kind.provable)
    budgets = sorted({o.budget for each in setup.sentences.values() for _, o in each.of_kind(*provable)})
    settings = _settings_read(setup.stored.decoding, {each.search for each in setup.summary.lists})
    corpus = setup.corpus
    own = ["choices"] * bool(corpus.choices) + ["terms"] * bool(corpus.terms)
    return {
        "Searches": ", ".join(search_name(*key) for key in keys),
        "Main beam": str(setup.stored.main_beam or ""),
        "Budget (states)": "; ".join(f"{budget:,}" for budget in budgets),
        "Decoding": "\n".join(f"{name} = {text}" for name, text in settings.items() if text),
        "Each line's own": ", ".join([*(f"{{{name}}}" for name in corpus.fields), *own]),
        "Not set": ", ".join(name for name, text in settings.items() if not text and name not in own),
        "Searched with": ", ".join(f"{name} {version}" for name, version in setup.run.manifest.versions.items()),
    }


def _settings_read(decoding: Decoding, searches: Collection[str]) -> dict[str, str]:
    """Only those that these searches read: a temperature beside beams alone would suggest that they were sampled."""
    options = declared(Decoding).items()
    read = (name for name, option in options if not option.only_for or set(option.only_for).intersection(searches))
    settings = {name: _written(getattr(decoding, name)) for name in read}
    return settings | {"max_length": settings["max_length"] or f"{DEFAULT_MAX_LENGTH} (or the model's limit if lower)"}


def _written(value: object) -> str:
    """Nothing for an option without a value. A list of choices or a schema may have thousands of lines."""
    if value in (None, "", (), {}):
        return ""
    if isinstance(value, tuple) and len(value) > _ITEMS_SHOWN:
        return (
            f"({', '.join(map(repr, value[:_ITEMS_SHOWN]))}, and {len(value) - _ITEMS_SHOWN:,} more in manifest.json)"
        )
    return str(value).lower() if isinstance(value, bool) else repr(value)


def _metric(quality: Quality) -> str:
    direction = ", ".join(filter(None, [quality.direction.words, quality.direction.reason]))
    return f"{quality.metric} ({direction}), {quality.signature}"


def report_versions() -> str:
    names = ("distsearch", "sacrebleu", "Levenshtein", "scipy", "matplotlib")
    return ", ".join(f"{name} {metadata.version(name)}" for name in names)
