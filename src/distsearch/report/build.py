"""Writing the report's folder."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import matplotlib.style

from distsearch.corpus.names import local_folder
from distsearch.records import UserError
from distsearch.report.cautions import cautions, lines_cautions
from distsearch.report.choice import choose_setups
from distsearch.report.exhibit import Filled, fill_for_each_metric
from distsearch.report.formats import to_csv
from distsearch.report.latex import to_latex
from distsearch.report.loading import load_setup, with_oracles
from distsearch.report.metrics import MetricChoice
from distsearch.report.page import render_page
from distsearch.report.plotting import STYLE, footnote
from distsearch.report.sections import SECTIONS, comparisons
from distsearch.report.setup import ReportedSetup
from distsearch.report.shared_lines import on_shared_lines


def write_report(
    uris: Sequence[str],
    folder: str | Path,
    metrics: Sequence[str] = (),
    scores: Sequence[str] = (),
    *,
    lower_is_better: Sequence[str] = (),
    higher_is_better: Sequence[str] = (),
    chosen: Sequence[str] = (),
    baseline: str | None = None,
    all_oracles: bool = False,
) -> Path:
    """Report on one or more runs, finished or not. `chosen` holds the values of --setup. Returns the page's path."""
    folder = local_folder(str(folder), "a report")
    choice = MetricChoice(metrics, scores, lower_is_better, higher_is_better)
    series, base_choice = choose_setups(uris, chosen, baseline)
    loaded = {each: load_setup(each, choice) for each in dict.fromkeys([*series, base_choice]) if each}
    base = loaded[base_choice] if base_choice else None
    _require_results(choice, list(loaded.values()))
    setups = [with_oracles(setup, all_oracles) for setup in on_shared_lines([loaded[each] for each in series])]
    sections = {
        section.title: [each for exhibit in section.exhibits for each in fill_for_each_metric(exhibit, setups, base)]
        for section in SECTIONS
    }
    exhibits = {each.exhibit.name: each for filled in sections.values() for each in filled}
    _warn(loaded.values(), setups, exhibits["comparisons"])
    try:
        for name in ("data", "figures", "tables"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        _remove_further_metrics(folder)
        drawn = {name: _write_exhibit(each, folder) for name, each in exhibits.items()}
        absent = {s.title: s.needs for s in SECTIONS if s.needs and not any(f.series for f in sections[s.title])}
        if exhibits["comparisons"].notes:  # the reader expects them, and must learn why there are none
            absent.pop(comparisons.SECTION.title, None)
        shown = {t: each for t, each in sections.items() if t not in absent and any(f.series or f.notes for f in each)}
        shown = dict(sorted(shown.items(), key=lambda item: not any(f.series for f in item[1])))  # empty ones go last
        images = {name: image for name, image in drawn.items() if image}
        (folder / "index.html").write_bytes(render_page(setups, base, shown, absent, images).encode())
    except OSError as error:
        raise UserError(f"cannot write the report to {folder}: {error.strerror}; choose another --to") from None
    return folder / "index.html"


def _warn(loaded: Iterable[ReportedSetup], shown: Sequence[ReportedSetup], compared: Filled) -> None:
    log = logging.getLogger(__name__)
    for setup in loaded:
        for caution in cautions(setup):
            log.warning("%s: %s", setup.name, caution)
    for note in lines_cautions(shown):
        log.warning("%s", note)
    for note, names in compared.notes.items():
        log.warning("%s: comparison with the baseline: %s", ", ".join(names), note)


def _require_results(choice: MetricChoice, setups: Sequence[ReportedSetup]) -> None:
    """A metric may suit only some setups, but one that was asked for and suits none is a mistake."""
    for metric in choice.asked:
        if not any(quality.name == metric for setup in setups for quality in setup.qualities):
            raise UserError(f"no setup can be scored with {metric}: {setups[0].verdicts[metric]}")


def _remove_further_metrics(folder: Path) -> None:
    """An earlier report may have had other metrics. Each left its numbers in data/NAME.METRIC.csv."""
    for exhibit in (exhibit for section in SECTIONS for exhibit in section.exhibits if exhibit.per_metric):
        for numbers in list(folder.glob(f"data/{exhibit.name}.*.csv")):
            for path in (numbers, *(folder / f"figures/{numbers.stem}.{ending}" for ending in ("svg", "pdf"))):
                path.unlink(missing_ok=True)


def _write_exhibit(filled: Filled, folder: Path) -> tuple[bytes, float] | None:
    """Returns a figure's SVG and its width in inches."""
    name, draw = filled.exhibit.name, filled.exhibit.draw
    svg, pdf, latex = (folder / path for path in (f"figures/{name}.svg", f"figures/{name}.pdf", f"tables/{name}.tex"))
    for path in (svg, pdf, latex):
        path.unlink(missing_ok=True)  # an earlier report's file must not pass for this one's
    (folder / f"data/{name}.csv").write_bytes(to_csv(filled.columns, filled.rows).encode())
    if printed := filled.printed:
        latex.write_bytes(to_latex(printed, filled.exhibit.labels, filled.footnotes).encode())
    if not (draw and filled.series):
        return None
    with matplotlib.style.context(["default", STYLE]):
        figure = draw(filled.series)
        footnote(figure, filled.footnotes)
        figure.savefig(svg, metadata={"Date": None})
        figure.set_layout_engine("none")
        figure.savefig(pdf, metadata={"CreationDate": None})
    return svg.read_bytes(), figure.get_figwidth()
