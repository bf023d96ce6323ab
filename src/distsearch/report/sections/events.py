"""How likely is a draw to be in the event?"""

from collections.abc import Iterable, Iterator

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from distsearch.analysis import events
from distsearch.analysis.measures import Row
from distsearch.analysis.rough import outer_range
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup

_LINE_COLUMNS = "line mass mass_bound estimate estimate_error status states witness"
_WITNESS_SHOWN = 32  # characters, of its end, where the event is decided


def _chance(row: Row) -> dict[str, str]:
    return {"Estimate": events.estimate_text(row), "Proven bounds": outer_range(row["mass"], row["mass_bound"])}


def _printed_mean(row: Row) -> dict[str, str]:
    counts = {"Sentences": "sentences", "Proven": "proven", "Estimated": "estimated", "Out of budget": "budget"}
    return _chance(row) | {heading: f"{row[name]:,}" for heading, name in counts.items()}


def _printed_line(row: Row) -> dict[str, str]:
    witness = " ".join((row["witness"] or "").split())
    witness = witness if len(witness) <= _WITNESS_SHOWN else f"…{witness[-_WITNESS_SHOWN:]}"
    return {"Line": str(row["line"]), "Likeliest witness": witness} | _chance(row)


def _with_witnesses(setup: ReportedSetup, rows: Iterable[Row]) -> Iterator[Row]:
    entries = {entry["line"]: entry for entry in setup.entries}
    for row in rows:
        yield row | {"witness": next((text for text, _ in entries[row["line"]]["witnesses"]), None)}


def _draw(series: list[Series]) -> Figure:
    figure, (axes,) = plotting.panels()
    for each in series:
        axes.fill_between(each["tries"], each["low"], each["high"], color=each.colour, alpha=0.15, linewidth=0)
        axes.plot(each["tries"], each["estimate"], color=each.colour, clip_on=False)
    axes.set(xscale="log", xlabel="Tries on each sentence", ylabel="Chance of at least one hit")
    axes.set_xlim(1, max(max(each["tries"]) for each in series))
    axes.set_ylim(0, min(1, axes.get_ylim()[1]))
    plotting.compact_numbers(axes.xaxis)
    plotting.percent(axes.yaxis)
    keys = [plotting.line_key(each.label, color=each.colour) for each in series]
    plotting.show_legend(figure, [*keys, Patch(color=plotting.GREY, alpha=0.15, lw=0, label="proven bounds")])
    return figure


SECTION = Section(
    "The chance of the event",
    [
        Exhibit(
            name="event",
            title="Mean chance of the event",
            paper=None,
            reading="The chance that one draw from the sampler is in the event, as a mean over these sentences. It "
            "surely lies within the bounds, which are rounded outward. The estimate has its standard error, which "
            "does not say how other sentences would differ. There is none if a sentence lacks one, or if it would say "
            "no more than the bounds.",
            columns="sentences mass mass_bound estimate estimate_error proven estimated budget mean_states",
            rows=events.summary,
            table=_printed_mean,
            labels=1,
        ),
        Exhibit(
            name="event-by-tries",
            title="At least one hit in n tries",
            paper=None,
            reading="The share of sentences on which someone who draws n times can expect to see the event. The line "
            "takes each sentence's estimate, or its lower bound if it has none. The truth lies in the band.",
            columns="tries sentences estimate low high",
            rows=events.by_tries,
            draw=_draw,
        ),
        Exhibit(
            name="event-most-at-risk",
            title="The lines most at risk",
            paper=None,
            reading="The ten lines with the highest chance, of those where the event was found. A witness is a "
            "prefix that decides the event; the sentence browser has more of them.",
            columns=_LINE_COLUMNS,
            rows=lambda setup: _with_witnesses(setup, events.most_at_risk(setup)),
            table=_printed_line,
            labels=3,
        ),
        Exhibit(
            name="event-by-line",
            title="Every line's chance",
            paper=None,
            reading="A row for each line, with its bounds, its estimate and its likeliest witness.",
            columns=_LINE_COLUMNS,
            rows=lambda setup: _with_witnesses(setup, events.by_line(setup)),
        ),
    ],
    needs="--event",
)
