"""What does more training data buy?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from distsearch.analysis.measures import Row
from distsearch.records.kinds import BEAM, GIVEN
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Rows, Section
from distsearch.report.formats import search_name
from distsearch.report.labels import domain_labels, penalty_suffix
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup


def _compare(setups: Sequence[ReportedSetup]) -> Rows:
    domains, sizes = domain_labels(setups), defaultdict(set)
    for setup in setups:
        if setup.stored.train_size:
            sizes[setup.sources_digest].add(setup.stored.train_size)

    def rows(setup: ReportedSetup) -> Iterator[Row]:
        if not setup.stored.train_size or len(sizes[setup.sources_digest]) < 2:
            return
        quality = setup.quality.of(setup.stored.main_search)
        row = {name: quality[name] for name in ("search", "size", "sentences", "metric", "score", "low", "high")}
        kind = (setup.stored.kind or ("outside system" if setup.outside else "model")) + penalty_suffix(setup)
        row |= {"test_set": domains[setup.name], "kind": kind, "train_size": setup.stored.train_size}
        for errors in setup.summary.search_errors:
            if (BEAM, errors.beam) == setup.stored.main_search and setup.summary.modes.sentences:
                row |= {"errors_low": errors.low, "errors_high": errors.high}
                row["errors_interval_low"], row["errors_interval_high"] = errors.interval
        masses = {(each.search, each.size): each.mean_mass for each in setup.summary.lists}
        yield row | {"mass": masses[row["search"], row["size"]]}

    return rows


def _draw(series: list[Series]) -> Figure:
    kinds = plotting.regroup(series, "kind")
    for kind in kinds:
        kind.rows.sort(key=lambda row: row["train_size"])
    domains = plotting.in_order(series, "test_set")
    figure, panels = plotting.grid(len(domains), 3, height=2.0)
    for domain, (quality, errors, mass) in zip(domains, panels, strict=True):
        curves = [curve for kind in kinds if (curve := kind.where(test_set=domain)).rows]
        for curve in curves:
            x = curve["train_size"]
            for axes, column in ((quality, "score"), (mass, "mass")):
                plotting.line(axes, curve, x, column)
            quality.vlines(x, curve["low"], curve["high"], color=curve.colour, linewidth=0.6)
            plotting.error_rates(errors, curve, x, prefix="errors_")
        keys = dict.fromkeys((row["search"], row["size"]) for curve in curves for row in curve.rows)
        searches = " / ".join(search_name(*key) for key in keys if key[0] != GIVEN)
        titles = f"{plotting.metric_label(curves)} on {domain}", f"Search errors, {searches}", f"Mass, {searches}"
        for axes, title in zip((quality, errors, mass), titles, strict=True):
            plotting.size_axis(axes, plotting.values_of(curves, "train_size"), "Training pairs", gap=0.18)
            axes.set_title(title.removesuffix(", "))
        plotting.from_zero(quality, curves)
        mass.set_ylim(bottom=0)
        plotting.share_axis(errors)
    plotting.legend(figure, kinds)
    return figure


SECTION = Section(
    "Training data",
    [
        Exhibit(
            name="training-size",
            title="Quality, search errors and mass by training size",
            paper="K&K §3.2",
            reading="One curve for each kind of system. A quality curve that still improves fast at its right end "
            "says that the system lacks data. Whiskers are 95% intervals. Search errors need an exact "
            "search, and where proofs are lacking, the point is hollow and the true rate lies in the band.",
            columns="test_set kind train_size search size sentences metric score low high errors_low errors_high mass "
            "errors_interval_low errors_interval_high",
            compare=_compare,
            outside=True,
            per_metric=True,
            draw=_draw,
        )
    ],
    needs="references, and setups of two or more sizes on one test set (--train-size, or models from distsearch train)",
)
