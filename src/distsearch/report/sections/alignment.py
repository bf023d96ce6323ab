"""Does attention align words?"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from distsearch.analysis.attention import EXAMPLES
from distsearch.records.kinds import ATTENTION
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.plotting import Series

_SCORES = {"match": "Match score", "mass": "Probability-mass score", "on_source": "Attention on source words"}
_LINK_COLOUR = plotting.COLOURS[1]
_LONGEST_WORD = 16


def _draw_scores(series: list[Series]) -> Figure:
    figure, axes = plotting.panels(3, height=2.0)
    layers = plotting.values_of(series, "layer")
    for panel, (column, title) in zip(axes, _SCORES.items(), strict=True):
        for each in series:
            plotting.line(panel, each, each["layer"], column)
        panel.set_xticks(layers[:: -(-len(layers) // 12)])
        panel.set(title=title, xlabel="Decoder layer", ylim=(0, 1))
    plotting.percent(axes[0].yaxis)
    plotting.legend(figure, series)
    return figure


def _draw_examples(series: list[Series]) -> Figure:
    figure, panels = plotting.grid(len(series), EXAMPLES, height=2.3)
    for each, row in zip(series, panels, strict=True):
        lines = plotting.in_order([each], "line")
        for axes, line in zip(row, lines, strict=False):
            _heat_map(axes, each.where(line=line))
        for axes in row[len(lines) :]:
            axes.set_axis_off()
    attention = Patch(color=plotting.COLOURS[0], label="attention, from 0 (white) to 1")
    plotting.show_legend(figure, [attention, Patch(fill=False, edgecolor=_LINK_COLOUR, label="word link")])
    return figure


def _heat_map(axes: Axes, cells: Series) -> None:
    sources, outputs = cells.where(output_position=0)["source_word"], cells.where(source_position=0)["output_word"]
    weights = np.reshape(cells["attention"], (len(outputs), len(sources)))
    axes.pcolormesh(weights, cmap="Blues", vmin=0, vmax=1, edgecolors="#e4e4e4", linewidth=0.2)
    for cell in cells.where(linked=1).rows:
        corner = cell["source_position"] + 0.08, cell["output_position"] + 0.08
        axes.add_patch(Rectangle(corner, 0.84, 0.84, fill=False, edgecolor=_LINK_COLOUR, linewidth=0.9))
    for axis, words, turn in ((axes.xaxis, sources, 90), (axes.yaxis, outputs, 0)):
        labels = [word if len(word) <= _LONGEST_WORD else word[: _LONGEST_WORD - 1] + "…" for word in words]
        axis.set_ticks(np.arange(len(words)) + 0.5, labels, size=6, rotation=turn)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.grid(False)
    axes.set_frame_on(False)
    axes.set_title(f"{cells.name}\nline {cells['line'][0]}, layer {cells['layer'][0]}", size=6.5)


SECTION = Section(
    "Word alignment",
    [
        Exhibit(
            name="attention",
            title="Attention against word links, by layer",
            paper="K&K §3.5",
            reading="The match score is how often an output word's most attended source word is linked to it. The "
            "mass score is the attention that falls on its links. Heads are averaged, and output words without a "
            "link are left out. Attention that is not on source words goes to the prompt and the end of the sentence.",
            columns="layer match mass on_source words sentences",
            rows=lambda setup: setup.agreement.by_layer() if setup.sizes(ATTENTION) else (),
            draw=_draw_scores,
        ),
        Exhibit(
            name="attention-examples",
            title="Attention in example sentences",
            paper="K&K §3.5",
            reading="Source words run across and output words down, in the layer with the best match score. The "
            "examples are the first sentences nearest to ten words, not the best ones.",
            columns="line layer output_position output_word source_position source_word attention linked",
            rows=lambda setup: setup.agreement.examples() if setup.sizes(ATTENTION) else (),
            lines_note="The examples come from all lines of each setup.",
            draw=_draw_examples,
        ),
    ],
    needs="--attention, and word links (from the extra '.[align]', or --alignment)",
)
