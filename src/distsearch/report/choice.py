"""Which setups a report shows, in which order and under which names: the flags --setup and --baseline."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from distsearch.records import UserError
from distsearch.runs.reader import Run


class Choice(NamedTuple):
    run: Run
    stored_name: str
    full_name: str  # with its run's folder in front, if another run has a setup of the same name
    label: str


class Choices(NamedTuple):
    shown: list[Choice]
    baseline: Choice | None  # it need not be among those shown


def choose_setups(uris: Sequence[str], wanted: Sequence[str] = (), baseline: str | None = None) -> Choices:
    """`wanted` holds NAME or NAME=LABEL for each setup. If it is empty, all are shown."""
    known = _all_setups(uris)
    shown = [_parse(text, known) for text in wanted] or list(known.values())
    _require_distinct([choice.full_name for choice in shown], "--setup names {!r} twice; give each setup once")
    base = None
    if baseline is not None:
        by_name = known | {choice.full_name: choice for choice in shown}
        base = ({choice.label: choice for choice in shown} | by_name).get(baseline)
        if base is None:
            raise UserError(f"--baseline is {baseline!r}, but must be one of {', '.join(known)}")
    labels = [choice.label for choice in shown] + ([base.label] if base and base not in shown else [])
    _require_distinct(labels, "two setups would be called {!r}; give --setup another label")
    if base and baseline != base.label and baseline in labels:
        raise UserError(f"--baseline {baseline!r} is one setup's name and another's label; give --setup another label")
    return Choices(shown, base)


def _all_setups(uris: Sequence[str]) -> dict[str, Choice]:
    runs = {run.uri.rstrip("/"): run for run in map(Run, uris)}
    names = Counter(name for run in runs.values() for name in run.manifest.setups)
    folders = Counter(uri.rpartition("/")[2] for uri in runs)
    choices = []
    for number, (uri, run) in enumerate(runs.items(), 1):
        folder = uri.rpartition("/")[2]
        prefix = folder if folders[folder] == 1 else f"{folder}-{number}"
        for name in run.manifest.setups:
            full_name = name if names[name] == 1 else f"{prefix}/{name}"
            choices.append(Choice(run, name, full_name, full_name))
    _require_distinct(
        [choice.full_name for choice in choices], "two setups would be called {!r}; rename a run's folder"
    )
    return {choice.full_name: choice for choice in choices}


def _parse(text: str, known: dict[str, Choice]) -> Choice:
    """A name may itself hold an equals sign, so the longest name that fits is taken."""
    if text in known:
        return known[text]
    name = max((name for name in known if text.startswith(f"{name}=")), key=len, default=None)
    if name is None:
        raise UserError(f"--setup is {text!r}, but takes NAME or NAME=LABEL with one of {', '.join(known)}")
    label = " ".join(text[len(name) + 1 :].split())
    if not label or not label.isprintable():
        raise UserError(f"--setup is {text!r}, but the label after = must be printable text")
    return known[name]._replace(label=label)


def _require_distinct(names: Sequence[str], message: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UserError(message.format(name))
