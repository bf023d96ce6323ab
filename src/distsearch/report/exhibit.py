"""An exhibit is a figure or a table. Its rows are its CSV file, and all that it is drawn from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from distsearch.analysis.direction import HIGHER
from distsearch.analysis.measures import Row
from distsearch.analysis.quality import metric_title
from distsearch.analysis.results import Missing
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup

Rows = Callable[[ReportedSetup], Iterable[Row]]  # may raise Missing, also after some rows


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    name: str  # of its files
    title: str
    paper: str | None  # its counterpart in the paper
    reading: str
    columns: str  # of its CSV file, after `setup`
    rows: Rows | None = None
    # In place of `rows`: `compare` if they depend on the other setups, or `against`, which takes the baseline first.
    compare: Callable[[Sequence[ReportedSetup]], Rows] | None = None
    against: Callable[[ReportedSetup, ReportedSetup], Iterable[Row]] | None = None
    lines_note: str | None = None  # if given, it takes all lines of each setup, and says this where those differ
    outside: bool = False  # whether it needs no model, and so takes outside systems too
    per_metric: bool = False  # whether it shows one metric, and so is made again for each further one
    draw: Callable[[list[Series]], Figure] | None = None
    table: Callable[[Row], dict[str, str]] | None = None  # a row as printed, by heading; with neither, only a CSV file
    labels: int = 2  # how many of a table's first columns say what a row is, the setup's included


@dataclass(frozen=True)
class Section:
    title: str
    exhibits: Sequence[Exhibit]
    needs: str | None = None  # if given, a section without data is left out, and the page says that it needs this


@dataclass
class Filled:
    """An exhibit with the data of some setups."""

    exhibit: Exhibit
    series: list[Series] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)  # what is missing: the setups that miss it
    footnotes: list[str] = field(default_factory=list)  # they go with it into a paper: its lines, a metric's direction

    @property
    def columns(self) -> list[str]:
        return ["setup", *self.exhibit.columns.split()]

    @property
    def rows(self) -> list[Row]:
        return [{"setup": series.name} | row for series in self.series for row in series.rows]

    @property
    def printed(self) -> list[dict[str, str]]:
        table = self.exhibit.table
        rows = [{"Setup": row["setup"]} | table(row) for row in self.rows] if table else []
        headings = max(rows, key=len, default={})  # a column that only some rows have is empty in the others
        return [{heading: row.get(heading, "") for heading in headings} for row in rows]


Exhibits = Mapping[str, Filled]  # by name


class Finding(NamedTuple):
    """It is read from an exhibit's rows, so that the two always agree."""

    claim: str
    detail: str  # how sure the claim is, or what goes with it
    exhibit: str  # the name of the figure or table that shows it


def setup_rows(exhibits: Exhibits, name: str, setup: ReportedSetup) -> list[Row]:
    return [row for row in exhibits[name].rows if row["setup"] == setup.name] if name in exhibits else []


def fill_for_each_metric(
    exhibit: Exhibit, setups: Sequence[ReportedSetup], baseline: ReportedSetup | None = None
) -> list[Filled]:
    """The exhibit with each setup's main metric, and then NAME.METRIC for each further one."""
    filled = [fill(exhibit, setups, baseline)]
    further = (metric for setup in setups for metric in list(setup.verdicts)[1:]) if exhibit.per_metric else ()
    for metric in dict.fromkeys(further):
        again = replace(exhibit, name=f"{exhibit.name}.{metric}", title=f"{exhibit.title}: {metric_title(metric)}")
        filled.append(fill(again, [setup.judged_by(metric) for setup in setups]))
    return filled


def fill(exhibit: Exhibit, setups: Sequence[ReportedSetup], baseline: ReportedSetup | None = None) -> Filled:
    """Without `baseline`, each test set has its own."""
    filled = Filled(exhibit)
    rows_of = exhibit.compare(setups) if exhibit.compare else exhibit.rows
    for number, setup in enumerate(setups):
        if setup.outside and not exhibit.outside:
            continue
        rival = None
        if exhibit.against:
            if (rival := baseline or _first_on_its_test_set(setup, setups)) is None:
                continue
            rows_of = partial(exhibit.against, rival)
        assert rows_of
        rows = []
        try:
            if not setup.sentences:
                raise Missing("no results yet; run the job again to resume it")
            for row in rows_of(setup.whole if exhibit.lines_note else setup):
                rows.append(row)
        except Missing as missing:
            filled.notes.setdefault(str(missing), []).append(setup.name)
        if rows:
            filled.series.append(Series(setup.name, number, rows))
            differs = setup.lines_note or (rival and setup.sentences.keys() != rival.sentences.keys())
            of_lines = exhibit.lines_note or setup.lines_note if differs else None
            for note in (of_lines, *_directions(setup, rows)):
                if note and note not in filled.footnotes:
                    filled.footnotes.append(note)
    return filled


def _first_on_its_test_set(setup: ReportedSetup, setups: Sequence[ReportedSetup]) -> ReportedSetup | None:
    """Of those that have scores, and with all its lines."""
    peers = (peer.whole for peer in setups if peer.sources_digest == setup.sources_digest)
    return next((peer for peer in peers if peer.qualities), None)


def _directions(setup: ReportedSetup, rows: Sequence[Row]) -> Iterator[str]:
    """Only BLEU and its like go without saying."""
    shown = {row.get("metric") for row in rows}
    for quality in setup.qualities:
        if quality.name in shown and (quality.direction.sign != HIGHER or quality.scorer is None):
            yield f"In {quality.metric}, {quality.direction.words}."
