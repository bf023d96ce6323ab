"""What kind of output does the model like best?"""

from dataclasses import replace

from matplotlib.figure import Figure

from distsearch.analysis import kinds
from distsearch.analysis.measures import Row
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.formats import percent
from distsearch.report.plotting import Series

_TITLES = {"empty": "Empty", "copy": "Copy of the source", "repeating": "Repeating", "short": "Cut short"}


def _printed(row: Row) -> dict[str, str]:
    titles = _TITLES | {"other": "None of these"}
    counts = {title: f"{row[kind]:,} ({percent(row[kind] / row['sentences'])})" for kind, title in titles.items()}
    outputs = "proven modes" if row["proven"] else "best found, unproven"
    return {"Outputs": outputs, **counts, "Sentences": f"{row['sentences']:,}"}


def _shares(row: Row) -> Row:
    return row | {kind: row[kind] / row["sentences"] for kind in _TITLES}


def _draw(series: list[Series]) -> Figure:
    series = [replace(each, rows=list(map(_shares, each.rows))) for each in series]
    figure, axes = plotting.panels(len(_TITLES), height=1.9)
    for panel, (kind, title) in zip(axes, _TITLES.items(), strict=True):
        plotting.beams_then_mode(panel, series, kind, gap=0.2)
        panel.set_title(title)
    axes[0].set_ylabel("Best outputs")
    plotting.share_axis(axes[0])
    plotting.legend(figure, series, *plotting.unproven_keys(series))
    return figure


SECTION = Section(
    "Modes",
    [
        Exhibit(
            name="modes",
            title="What the modes are",
            paper=None,
            reading="An output counts under the first heading that fits. A copy equals its source, which in error "
            "correction is often right. A repeating output has a phrase several times in a row, unlike its source "
            "and references. One that is cut short has under half the characters of its shortest reference or, "
            "with no references, of both its source and the narrowest beam's output.",
            columns=" ".join(["proven sentences", *kinds.KINDS]),
            rows=kinds.modes,
            table=_printed,
        ),
        Exhibit(
            name="output-kinds",
            title="Kinds of output by beam size, out to exact search",
            paper=None,
            reading="A curve that rises as quality falls shows what better search finds in place of a good output. "
            "Where the mode is unproven, the best output found stands in for it.",
            columns=" ".join(["search size sentences unproven", *kinds.KINDS]),
            rows=kinds.by_search,
            draw=_draw,
        ),
    ],
)
