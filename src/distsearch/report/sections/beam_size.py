"""Do wide beams hurt, and does a length penalty mend that?"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from matplotlib.figure import Figure

from distsearch.analysis.measures import Row
from distsearch.analysis.results import Missing
from distsearch.records.kinds import BEAM, GIVEN
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Rows, Section
from distsearch.report.formats import is_fraction
from distsearch.report.labels import domain_labels
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup

_SHOWN = ("search", "size", "sentences", "metric", "score", "low", "high", "length_ratio")


def _experiment(setup: ReportedSetup) -> Hashable:
    """Equal for setups that differ in their length rules alone."""
    rules = {"length_penalty": 0.0, "max_length": None, "max_length_ratio": None}
    model = setup.stored.fingerprint.get("weights", setup.stored.model)
    return model, setup.sources_digest, replace(setup.stored.decoding, **rules)  # type: ignore[arg-type]


def _compare(setups: Sequence[ReportedSetup]) -> Rows:
    domains, experiments = domain_labels(setups), defaultdict(list)
    for setup in setups:
        if len(setup.sizes(BEAM)) > 1:
            experiments[_experiment(setup)].append(setup)
    paired = [
        variants for variants in experiments.values() if len({s.stored.decoding.length_penalty for s in variants}) > 1
    ]
    groups = paired or list(experiments.values())

    def rows(setup: ReportedSetup) -> Iterator[Row]:
        penalty = None if setup.outside else setup.stored.decoding.length_penalty
        for variants in groups:
            if any(setup is each for each in variants) or (
                setup.outside and domains[setup.name] == domains[variants[0].name]
            ):
                found = [row for row in setup.quality.rows if row["search"] in (BEAM, GIVEN)]
                best = setup.quality.best(found)
                labels = {"group": variants[0].name, "test_set": domains[setup.name], "length_penalty": penalty}
                yield from (labels | {name: row[name] for name in _SHOWN} | {"best": int(row is best)} for row in found)
                if not paired and not setup.outside:
                    raise Missing(f"to compare, add the same setup with length_penalty {0 if penalty else 1}")

    return rows


def _draw(series: list[Series]) -> Figure:
    groups = plotting.in_order(series, "group")
    figure, panels = plotting.grid(len(groups), 2)
    for group, (quality, ratio) in zip(groups, panels, strict=True):
        shown = [found for each in series if (found := each.where(group=group)).rows]
        sizes = plotting.values_of((each.where(search=BEAM) for each in shown), "size") or [1]
        for axes, column in ((quality, "score"), (ratio, "length_ratio")):
            plotting.size_axis(axes, sizes, "Beam size")
            for each in shown:
                if each["search"] == [GIVEN]:
                    axes.axhline(each[column][0], color=each.colour, linestyle=":")
                else:
                    plotting.line(
                        axes, each, each["size"], column, linestyle="--" if each["length_penalty"][0] else "-"
                    )
        for each in shown:
            best = each.where(search=BEAM, best=1)
            quality.scatter(best["size"], best["score"], 70, facecolors="none", edgecolors=each.colour, linewidths=0.9)
        quality.margins(y=0.12)
        plotting.span_at_least(quality, 0.05 if all(is_fraction(row) for each in shown for row in each.rows) else 5)
        plotting.span_at_least(ratio, 0.1)
        quality.set_title(
            f"{plotting.metric_label(shown)} on {shown[0]['test_set'][0]}" + f"\n{group}" * (len(groups) > 1)
        )
        ratio.set_title("Length ratio to the reference")
    keys = [plotting.line_key("best score", marker="o", markersize=8, markerfacecolor="none", linestyle="")]
    keys *= any(any(each["best"]) for each in series)
    penalties = [row["length_penalty"] for each in series for row in each.rows]
    keys += [plotting.line_key("with a length penalty", linestyle="--")] * any(penalties)
    keys += [plotting.line_key("outside system", linestyle=":")] * (None in penalties)
    plotting.legend(figure, series, *keys)
    return figure


SECTION = Section(
    "Beam size",
    [
        Exhibit(
            name="beam-size",
            title="Quality by beam size, with and without a length penalty",
            paper="K&K §3.6",
            reading="Each row is one model on one test set, and a ring marks its best score, which need not be "
            "better by more than chance. If quality and length fall together without a length penalty and both hold "
            "with one, short outputs are what makes wide beams "
            "hurt. The vertical axes do not start at 0; the intervals are under Numbers.",
            columns=" ".join(["group test_set length_penalty", *_SHOWN, "best"]),
            compare=_compare,
            outside=True,
            per_metric=True,
            draw=_draw,
        )
    ],
    needs="references and two or more --beams, once as they are and once with --length-penalty 1",
)
