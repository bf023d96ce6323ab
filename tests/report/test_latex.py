"""Tables fit an ACL page whole. Widths are taken from Adobe's metrics of Times, which the product does not use."""

import re
from pathlib import Path

import matplotlib
from fontTools import afmLib, agl

from distsearch.report.latex import to_latex

TIMES = afmLib.AFM(Path(matplotlib.get_data_path(), "fonts/pdfcorefonts/Times-Roman.afm"))
PAGE = 16 / 2.54 * 72.27
PARAGRAPH = re.compile(r"\\parbox\[.\]\{(.*?)pt\}\{\\ragged\w+\\strut (.*)\\strut\}")


def plain(cell):
    cell = found[2] if (found := PARAGRAPH.fullmatch(cell)) else cell
    for command, text in {r"\allowbreak{}": "", "--": "–", "$-$": "−", r"$\rho$": "p", r"\textless{}": "<"}.items():
        cell = cell.replace(command, text)
    return cell.replace("\\", "")


def points(text):
    return sum(TIMES[agl.UV2AGL[ord(character)]][1] for character in text) * 9 / 1000


def width(cell):
    if not (found := PARAGRAPH.fullmatch(cell)):
        return points(plain(cell))
    return max(float(found[1]), *(points(plain(piece)) for piece in re.split(r" |\\allowbreak\{\}", found[2])))


def columns_of_each_part(latex):
    parts = re.findall(r"\\toprule\n(.*?)\\bottomrule", latex.replace("\\midrule\n", ""), re.S)
    rows = ([row.removesuffix(r" \\").split(" & ") for row in part.splitlines()] for part in parts)
    return [list(zip(*part, strict=True)) for part in rows]


def widest(latex):
    return max(sum(max(map(width, column)) + 6 for column in part) - 6 for part in columns_of_each_part(latex))


def test_a_reports_tables_fit(pair):
    widths = {path.stem: widest(path.read_text(encoding="utf-8")) for path in pair.glob("tables/*.tex")}
    assert len(widths) == 6 and max(widths.values()) <= PAGE, widths


def test_columns_that_do_not_fit_go_on_below_and_none_is_lost():
    row = {"Setup": "W" * 60, "Metric": "a_b-" * 10, **{f"Heading {n}": f"−{n}.25 to +{n}.75" for n in range(12)}}
    latex = to_latex([row], labels=2)
    parts = [{plain(heading): plain(cell) for heading, cell in part} for part in columns_of_each_part(latex)]
    assert len(parts) > 1 and all(list(part)[:2] == ["Setup", "Metric"] for part in parts)
    assert {heading: cell for part in parts for heading, cell in part.items()} == row and widest(latex) <= PAGE
