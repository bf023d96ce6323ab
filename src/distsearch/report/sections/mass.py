"""How much of the probability do the lists hold?"""

from matplotlib.figure import Figure

from distsearch.analysis import mass
from distsearch.records.kinds import BEAM
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.formats import capital, search_name
from distsearch.report.plotting import Series

_UNPROVEN = "some lists unproven"


def _draw_mean(series: list[Series]) -> Figure:
    # An exact list would hide behind its beam, so it is drawn only for a setup without beams.
    exact = [each for each in series if BEAM not in each["search"]]
    series = [each if each in exact else each.where(search=BEAM) for each in series]
    figure, (axes,) = plotting.panels()
    for each in series:
        plotting.line(axes, each, each["size"], "mean", hollow="unproven", linestyle=":" if each in exact else "-")
    plotting.size_axis(axes, plotting.values_of(series, "size"), "List size" if exact else "Beam size")
    axes.set_ylabel("Mean probability mass")
    axes.set_ylim(bottom=0)
    keys = [plotting.line_key("exact lists", linestyle=":")] * bool(exact)
    keys += [plotting.hollow_key(_UNPROVEN)] * any(any(each["unproven"]) for each in series)
    plotting.legend(figure, series, *keys)
    return figure


def _draw_gap(series: list[Series]) -> Figure:
    figure, (axes,) = plotting.panels()
    sizes = plotting.values_of(series, "size")
    for each, nudge in plotting.nudged(series, sizes[-1] / sizes[0]):
        plotting.line(axes, each, [nudge * size for size in each["size"]], "mean", hollow="unknown")
    plotting.size_axis(axes, sizes, "Size of the beam and the exact list")
    axes.axhline(0, color=plotting.GREY, linewidth=0.5)
    axes.set_ylabel("Exact mass − beam mass")
    plotting.legend(figure, series, *[plotting.hollow_key(_UNPROVEN)] * any(any(each["unknown"]) for each in series))
    return figure


def _draw_distribution(series: list[Series]) -> Figure:
    beams = plotting.values_of(series, "beam")
    across, crowded = 2 if len(beams) == 4 else 3, len(series) > plotting.CROWD
    figure, axes = plotting.panels(len(beams), across, height=1.9)
    edges = [number / mass.BINS for number in range(mass.BINS)]
    for panel, beam in zip(axes, beams, strict=True):
        shown = [each.where(beam=beam) for each in series]
        if crowded:  # bars would be hairlines
            for each in filter(lambda each: each.rows, shown):
                panel.plot(each["share"], color=each.colour, linewidth=0.8)
        else:
            plotting.bars(panel, shown, "min_mass", edges, lambda row: (row["share"],) * 3, counts=False)
        ticks = range(0, mass.BINS + 1, 2)
        panel.set_xticks([tick - 0.5 for tick in ticks], [f"{tick / mass.BINS:g}" for tick in ticks])
        panel.tick_params(axis="x", length=3)
        panel.set_title(capital(search_name(BEAM, beam)))
        panel.set_xlabel("Probability mass")
    for panel in axes[::across]:
        panel.set_ylabel("Sentences")
    plotting.share_axis(axes[0])
    plotting.legend(figure, series, as_bars=True)
    return figure


SECTION = Section(
    "Probability mass",
    [
        Exhibit(
            name="mass",
            title="Mean mass by beam size",
            paper="Fig. 10",
            reading="The summed probability of a list, averaged over sentences, with its standard error. A low, flat "
            "curve means that the model spreads its probability over more outputs than any list holds. Exact lists "
            "are drawn only for a setup without beams, and are always under Numbers.",
            columns="search size mean sem sentences unproven",
            rows=mass.mean_mass,
            draw=_draw_mean,
        ),
        Exhibit(
            name="mass-gap",
            title="Mass that beam search misses",
            paper="Fig. 9",
            reading="Near 0, a beam's list holds as much probability as the exact list of its size. An unproven list "
            "counts with the outputs found so far, so without a length penalty a hollow point is a lower bound. "
            "Whiskers are standard errors.",
            columns="size sentences unknown mean sem mean_known",
            rows=mass.mass_gap,
            draw=_draw_gap,
        ),
        Exhibit(
            name="mass-distribution",
            title="How mass varies between sentences",
            paper="Figs. 11, 12",
            reading="The share of sentences whose beam list has a mass in each tenth of the range. At the left "
            "are sentences whose probability lies almost wholly outside the list. Whiskers are standard errors.",
            columns="beam min_mass max_mass sentences count share sem",
            rows=mass.mass_distribution,
            draw=_draw_distribution,
        ),
    ],
)
