"""index.html: one file, with its figures, style, script and data inside."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources

import jinja2

from distsearch.report import cautions, findings, formats, provenance
from distsearch.report.browser import LIST_DEPTH, browser_json
from distsearch.report.exhibit import Filled
from distsearch.report.plotting import COLOURS, COLUMN
from distsearch.report.setup import ReportedSetup


def render_page(
    setups: Sequence[ReportedSetup],
    baseline: ReportedSetup | None,
    sections: dict[str, list[Filled]],
    absent: dict[str, str],
    images: dict[str, tuple[bytes, float]],
) -> str:
    """`absent` holds what each omitted section needs, and `images` each drawn exhibit's SVG and its width in inches."""
    style, template, *scripts = (
        resources.files("distsearch.report").joinpath("templates", name).read_text(encoding="utf-8")
        for name in ("page.css", "page.html", "elements.js", "address.js", "sentence.js", "browser.js")
    )
    script = "\n".join(scripts)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = formats.cell
    sentences, browser_note = browser_json([(setup.whole, setup.entries) for setup in setups])
    exhibits = {each.exhibit.name: each for filled in sections.values() for each in filled}
    compared = exhibits.get("comparisons")
    return environment.from_string(template).render(
        setups=setups,
        sections=sections,
        absent=absent,
        images={name: base64.b64encode(svg).decode() for name, (svg, _) in images.items()},
        narrow={name for name, (_, width) in images.items() if width <= COLUMN},
        colours=COLOURS,
        unshown_baseline=[baseline] if baseline and baseline.name not in {setup.name for setup in setups} else [],
        baselines=list(dict.fromkeys(row["baseline"] for row in compared.rows)) if compared else [],
        baseline_is_chosen=baseline is not None,
        overall=list(findings.overall_findings(setups, exhibits)),
        findings=lambda setup: list(findings.findings(setup, exhibits)),
        cautions=cautions.cautions,
        lines_cautions=list(cautions.lines_cautions(setups)),
        provenance=provenance.provenance,
        versions=provenance.report_versions(),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        sentences=sentences,
        browser_note=browser_note,
        list_depth=LIST_DEPTH,
    )
