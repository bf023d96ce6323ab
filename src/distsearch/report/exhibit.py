"""An exhibit is a figure or a table. Its rows are its CSV file, and all that it is drawn from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from matplotlib.figure import Figure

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
    lines_notes: list[str] = field(default_factory=list)  # which lines it uses, where setups differ in that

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
    filled = Filled(exhibit)
    rows_of = exhibit.compare(setups) if exhibit.compare else exhibit.rows
    if exhibit.against:
        if baseline is None:
            return filled
        rows_of = partial(exhibit.against, baseline)
    assert rows_of
    for number, setup in enumerate(setups):
        if setup.outside and not exhibit.outside:
            continue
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
            differs = setup.lines_note or (exhibit.against and baseline and not _same_lines(setup, baseline))
            if differs and (note := exhibit.lines_note or setup.lines_note) and note not in filled.lines_notes:
                filled.lines_notes.append(note)
    return filled


def _same_lines(first: ReportedSetup, second: ReportedSetup) -> bool:
    return first.sentences.keys() == second.sentences.keys()
