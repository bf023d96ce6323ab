"""From stored runs to a page, figures, tables and CSV files."""

from distsearch.report.build import write_report

__all__ = ["write_report"]
