"""Are rare words mistranslated, or dropped?"""

from collections.abc import Iterable

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from distsearch.analysis import rare_words
from distsearch.analysis.measures import Row
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup


def _rows(setup: ReportedSetup) -> Iterable[Row]:
    notes = setup.annotations
    return rare_words.by_frequency(setup, setup.main_outputs, notes) if notes.frequencies else ()


def _draw(series: list[Series]) -> Figure:
    starts = plotting.values_of(series, "min_frequency")
    figure, axes = plotting.panels(len(series), across=1, height=1.7)
    figure.set_figwidth(plotting.PAGE)
    for panel, each in zip(axes, series, strict=True):
        x = [starts.index(start) for start in each["min_frequency"]]
        whiskers = {"elinewidth": 0.6, "capsize": 1.2, "capthick": 0.6}
        panel.bar(x, each["precision"], yerr=each["precision_sem"], color=each.colour, error_kw=whiskers)
        deleted = [-share for share in each["deleted"]]
        panel.bar(x, deleted, yerr=each["deleted_sem"], color=each.colour, alpha=0.4, error_kw=whiskers)
        for place, count in zip(x, each["words"], strict=True):
            panel.text(place, 1.02, f"{count:,}", ha="center", va="bottom", size=5.5, color=plotting.GREY)
        panel.axhline(0, color="#222222", linewidth=0.6)
        panel.set_xticks(range(len(starts)), [plotting.compact(start) for start in starts])
        panel.set_xlim(-0.6, len(starts) - 0.4)
        panel.set_title(each.label)
    lowest = max(0.25, *(share + 0.05 for each in series for share in each["deleted"]))
    ticks = [step / 4 for step in range(-4, 5) if step / 4 >= -lowest and (step % 2 == 0 or lowest < 0.5)]
    axes[0].set_yticks(ticks, [f"{abs(tick):.0%}" for tick in ticks])
    axes[0].set_ylim(-lowest, 1.16)
    axes[-1].set_xlabel("Frequency in the training data, from")
    keys = ("precision (up)", 1.0), ("deleted (down)", 0.4)
    plotting.show_legend(figure, [Patch(color=plotting.GREY, alpha=alpha, label=label) for label, alpha in keys])
    return figure


SECTION = Section(
    "Rare words",
    [
        Exhibit(
            name="rare-words",
            title="Precision and deletions by word frequency",
            paper="K&K §3.3",
            reading="Above the axis: how far the output words linked to a source word are in the reference. Below "
            "it: the share of source words with no link. Whiskers are standard errors, and the small numbers count "
            "source words. Aligners are least sure of rare words, so some deletions are their misses.",
            columns="min_frequency max_frequency words precision deleted precision_sem deleted_sem sentences",
            rows=_rows,
            outside=True,
            draw=_draw,
        )
    ],
    needs="references, --train-source, and word links (from the extra '.[align]', or --alignment)",
)
