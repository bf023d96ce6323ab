"""How does each system fare outside its domain?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from distsearch.analysis.measures import Row
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Rows, Section
from distsearch.report.formats import score_and_interval
from distsearch.report.labels import domain_labels, system_labels
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup


def _compare(setups: Sequence[ReportedSetup]) -> Rows:
    domains, systems, tested = domain_labels(setups), system_labels(setups), defaultdict(set)
    for setup in setups:
        if setup.corpus.metric or setup.qualities:
            tested[systems[setup.name]].add(domains[setup.name])

    compared = [setup for setup in setups if len(tested[systems[setup.name]]) > 1]
    models, kinds = {setup.stored.model for setup in compared}, {setup.stored.kind for setup in compared}

    def is_variant(setup: ReportedSetup) -> bool:
        """A point of a learning curve, or another decoding of a model, would only add a row with one cell."""
        related = setup.stored.model in models or (bool(setup.stored.kind) and setup.stored.kind in kinds)
        return related and not setup.outside and len(tested[systems[setup.name]]) == 1

    def rows(setup: ReportedSetup) -> Iterator[Row]:
        if compared and not is_variant(setup):
            quality = setup.quality.of(setup.stored.main_search)
            row = {name: quality[name] for name in ("search", "size", "sentences", "metric", "score", "low", "high")}
            yield {"system": systems[setup.name], "test_set": domains[setup.name], **row}

    return rows


def _draw(series: list[Series]) -> Figure:
    systems, domains = plotting.in_order(series, "system"), plotting.in_order(series, "test_set")
    figure = Figure(figsize=(plotting.PAGE, 0.6 + 0.3 * len(systems)), layout="constrained")
    axes = figure.add_subplot()
    rows = [row for each in series for row in each.rows]
    bottom, top = min(0, *(row["score"] for row in rows)), max(0, *(row["score"] for row in rows))
    for row in rows:
        x, y = domains.index(row["test_set"]), systems.index(row["system"])
        shade = 0.06 + 0.6 * (row["score"] - bottom) / (top - bottom or 1)
        axes.add_patch(Rectangle((x - 0.48, y - 0.46), 0.96, 0.92, color=plotting.COLOURS[0], alpha=shade, linewidth=0))
        score, interval = score_and_interval(row, 1)
        axes.text(x, y - 0.14, score, ha="center", va="center", weight="bold")
        detail = f"{interval}, N = {row['sentences']:,}"
        axes.text(x, y + 0.25, detail, ha="center", va="center", size=min(5.5, 40 / len(domains)))
    metrics = [plotting.metric_label(each.where(test_set=domain) for each in series) for domain in domains]
    axes.set_xticks(range(len(domains)), [f"{a}\n{b}" for a, b in zip(domains, metrics, strict=True)])
    axes.set_yticks(range(len(systems)), systems)
    axes.set(xlim=(-0.5, len(domains) - 0.5), ylim=(len(systems) - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.grid(False)
    return figure


SECTION = Section(
    "Domains",
    [
        Exhibit(
            name="domains",
            title="Quality of each system on each test set",
            paper="K&K §3.1",
            reading="Along a row, see how far a system falls outside the domain that it was trained on; down a "
            "column, which system copes best. Under each score stand its 95% bootstrap interval and its sentences. "
            "Scores are of the main beam, and darker cells hold higher scores.",
            columns="system test_set search size sentences metric score low high",
            compare=_compare,
            outside=True,
            per_metric=True,
            draw=_draw,
        )
    ],
    needs="references, and one system on two or more test sets (the job keys systems and test_sets)",
)
