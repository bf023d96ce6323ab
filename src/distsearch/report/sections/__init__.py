"""The report's contents, in order. A section is a module here with a `SECTION`."""

from distsearch.report.sections import cost, errors, mass, quality, uncertainty

SECTIONS = (quality.SECTION, errors.SECTION, cost.SECTION, mass.SECTION, uncertainty.SECTION)
