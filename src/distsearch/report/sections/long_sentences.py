"""Does quality hold on long sentences?"""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from distsearch.analysis.measures import Row
from distsearch.analysis.quality import LAST_BUCKET
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Rows, Section
from distsearch.report.labels import domain_labels, system_labels
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup


def _compare(setups: Sequence[ReportedSetup]) -> Rows:
    domains, systems = domain_labels(setups), system_labels(setups)

    def rows(setup: ReportedSetup) -> Iterator[Row]:
        main = setup.quality.of(setup.stored.main_search)
        outputs = setup.main_outputs
        # Systems can be compared only on the same buckets, so one tokenizer measures a test set for them all.
        peers = (peer for peer in setups if peer.sources_digest == setup.sources_digest)
        if ruler := next((peer for peer in peers if outputs.keys() <= peer.annotations.subwords.keys()), None):
            lengths, unit = ruler.annotations.subwords, "subwords"
        else:
            lengths, unit = {line: len(setup.corpus.sources[line - 1].split()) for line in outputs}, "words"
        labels: Row = {"system": systems[setup.name], "test_set": domains[setup.name]}
        labels |= {"unit": unit, "tokenizer_of": ruler and ruler.name}
        return (labels | row for row in setup.quality.by_source_length((main["search"], main["size"]), lengths))

    return rows


def _draw(setups: list[Series]) -> Figure:
    series = plotting.regroup(setups, "system")
    groups = list(dict.fromkeys((row["test_set"], row["unit"]) for each in series for row in each.rows))
    figure, panels = plotting.grid(len(groups), 2, height=1.8)
    for (domain, unit), (quality, ratio) in zip(groups, panels, strict=True):
        shown = [found for each in series if (found := each.where(test_set=domain, unit=unit)).rows]
        starts = plotting.values_of(shown, "min_length")
        step = min(0.04, 0.3 / len(shown))  # so that whiskers stand apart
        for place, each in enumerate(shown):
            x = [starts.index(start) + step * (place - (len(shown) - 1) / 2) for start in each["min_length"]]
            plotting.line(quality, each, x, "score")
            quality.vlines(x, each["low"], each["high"], color=each.colour, linewidth=0.6)
            plotting.line(ratio, each, x, "length_ratio")
        labels = [_bucket(start, [each.where(min_length=start) for each in shown]) for start in starts]
        for axes in (quality, ratio):
            axes.set_xticks(range(len(starts)), labels, size=6)
            axes.set_xlim(-0.5, len(starts) - 0.5)
            axes.set_xlabel(f"Source length in {unit} (sentences)")
        quality.set_title(f"{plotting.metric_label(shown)} on {domain}")
        plotting.from_zero(quality, shown)
        ratio.set_title("Length ratio to the reference")
        ratio.set_ylim(0, max(1.1, ratio.get_ylim()[1]))
    plotting.legend(figure, series, counts=False)
    return figure


def _bucket(start: int, series: list[Series]) -> str:
    counts = plotting.values_of(series, "sentences")
    span = f"{start}+" if start == LAST_BUCKET else f"{start}–{start // 10 * 10 + 9}"
    return f"{span}\n({'≥' * (len(counts) > 1)}{counts[0]:,})"


SECTION = Section(
    "Long sentences",
    [
        Exhibit(
            name="long-sentences",
            title="Quality and length ratio by source length",
            paper="K&K §3.4",
            reading="Each bucket of the main beam's outputs is scored as a corpus of its own, with a 95% bootstrap "
            "interval. If the length ratio "
            "falls with the quality, the system stops too early on long sentences. All systems on a test set share "
            "the buckets of the first model's tokenizer; with no model, lengths are in words.",
            columns="test_set unit tokenizer_of min_length max_length sentences metric score low high length_ratio "
            "system",
            compare=_compare,
            outside=True,
            per_metric=True,
            draw=_draw,
        )
    ],
    needs="references (--reference)",
)
