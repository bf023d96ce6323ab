"""Are sentences whose references disagree harder to search?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from distsearch.analysis import measures
from distsearch.analysis.measures import LENGTH_GROUPS, MASS_BEAM, U_GROUPS, Row
from distsearch.analysis.results import Missing
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.formats import fixed, p_value
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup


def _log_axis(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.set_ylim(1, max(10, 2 * axes.get_ylim()[1]))
    plotting.compact_numbers(axes.yaxis)


@dataclass(frozen=True, kw_only=True)
class Quantity:
    """A measure, and how its bars look."""

    name: str
    label: str
    measure: measures.Measure
    reading: str
    heights: Callable[[Row], tuple[float, float, float]] = lambda row: (row["mean"],) * 3
    hatched: str = ""
    scale: Callable[[Axes], object] = lambda axes: axes.set_ylim(bottom=0)

    def draw_by_length(self, series: list[Series]) -> Figure:
        figure, (axes,) = plotting.panels()
        plotting.bars(axes, series, "length", list(LENGTH_GROUPS), self.heights)
        axes.set_xlabel("Reference length (words)")
        return self._finish(figure, axes, series)

    def draw_by_uncertainty(self, series: list[Series]) -> Figure:
        lengths = [length for length in LENGTH_GROUPS if length in plotting.values_of(series, "length")]
        figure, axes = plotting.panels(len(lengths), across=2 if len(series) > plotting.CROWD else 4)
        for panel, length in zip(axes, lengths, strict=True):
            plotting.bars(panel, [each.where(length=length) for each in series], "u", U_GROUPS, self.heights)
            panel.set_title(f"{length.replace('-', '–')} words")
            panel.set_xlabel("Uncertainty u")
        return self._finish(figure, axes[0], series)

    def _finish(self, figure: Figure, axes: Axes, series: list[Series]) -> Figure:
        axes.set_ylabel(self.label)
        self.scale(axes)
        keys = [plotting.hatched_key(self.hatched)] * any(any(each["unknown"]) for each in series)
        plotting.legend(figure, series, *keys, as_bars=True, counts=False)
        return figure


U = Quantity(
    name="uncertainty",
    label="Uncertainty u",
    measure=measures.reference_uncertainty,
    reading="u is the mean word edit distance between a sentence's references over their mean length: 0 where they "
    "agree, about 1 where they share nothing.",
)
ERRORS = Quantity(
    name="greedy-errors",
    label="Search errors of beam 1",
    measure=measures.greedy_error,
    reading="The solid bar counts certain errors, and the true rate lies in the hatched part, if there is one.",
    heights=lambda row: (row["mean"], row["mean"], row["mean"] + row["unknown"] / row["sentences"]),
    hatched="unknown",
    scale=plotting.share_axis,
)
STATES = Quantity(
    name="states",
    label="States to prove the mode",
    measure=measures.mode_states,
    reading="The mean floor, on a log scale. A hatched bar holds unproven sentences, which count with the states "
    "that they spent, so the true mean may be far higher. The mean of the proven alone is under Numbers.",
    heights=lambda row: (0 if row["unknown"] else row["mean"], row["mean"], row["mean"]),
    hatched="some unproven: a lower bound",
    scale=_log_axis,
)
MASS = Quantity(
    name="mass",
    label=f"Mass of beam {MASS_BEAM}",
    measure=measures.beam_mass,
    reading="Lower bars mean that the model spreads its probability more thinly.",
)
_COLUMNS = "sentences unknown mean sem mean_known"
_MARKS = "Whiskers are standard errors, and numbers count sentences."


def _by_length(quantity: Quantity, paper: str) -> Exhibit:
    return Exhibit(
        name=f"{quantity.name}-by-length",
        title=f"{quantity.label}, by reference length",
        paper=paper,
        reading=f"{quantity.reading} {_MARKS}",
        columns=f"length {_COLUMNS}",
        rows=partial(measures.by_length, quantity.measure),
        draw=quantity.draw_by_length,
    )


def _by_uncertainty(quantity: Quantity, paper: str) -> Exhibit:
    return Exhibit(
        name=f"{quantity.name}-by-uncertainty",
        title=f"{quantity.label}, by u within each length group",
        paper=paper,
        reading="Each setup's length group is cut into thirds by u, so a trend inside a panel comes from uncertainty "
        f"more than from length. {quantity.reading} {_MARKS}",
        columns=f"length u min_u max_u {_COLUMNS}",
        rows=partial(measures.by_uncertainty, quantity.measure),
        draw=quantity.draw_by_uncertainty,
    )


def _correlations(setup: ReportedSetup) -> Iterator[Row]:
    setup.require_references(2)
    lacks = []
    for quantity in (ERRORS, STATES, MASS):
        try:
            yield {"measure": quantity.name, **measures.correlation(quantity.measure, setup)}
        except Missing as missing:
            lacks.append(str(missing))
    if lacks:
        raise Missing(", and ".join(lacks))


def _printed(row: Row) -> dict[str, str]:
    labels = {ERRORS.name: "Certain errors of beam 1", STATES.name: STATES.label, MASS.name: MASS.label}
    return {
        "u against": labels[row["measure"]],
        "ρ": fixed(row["rho"]),
        "p": p_value(row["p_value"]),
        "Sentences": f"{row['sentences']:,}",
        "Unknown": f"{row['unknown']:,}",
        "ρ, known only": fixed(row["rho_known"]),
        "p, known only": p_value(row["p_value_known"]),
    }


SECTION = Section(
    "Uncertainty",
    [
        _by_length(U, "Fig. 1"),
        _by_length(ERRORS, "Figs. 5, 6"),
        _by_length(STATES, "Figs. 5, 6"),
        _by_length(MASS, "Figs. 13, 14"),
        _by_uncertainty(ERRORS, "Figs. 5, 6"),
        _by_uncertainty(STATES, "Figs. 5, 6"),
        _by_uncertainty(MASS, "Figs. 13, 14"),
        Exhibit(
            name="correlations",
            title="Rank correlation with u",
            paper="Table 5",
            reading="Spearman's ρ with its two-sided p-value. Only certain search errors count, and an unproven "
            "sentence counts with the states that it spent; the last columns leave the unknown sentences out. A dash "
            "means that ρ is undefined, as when every sentence has the same value.",
            columns="measure sentences unknown rho p_value rho_known p_value_known",
            rows=_correlations,
            table=_printed,
        ),
    ],
)
