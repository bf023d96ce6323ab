"""Runs as the report reads them."""

from distsearch.report.choice import choose_setups
from distsearch.report.loading import load_setup
from distsearch.report.metrics import MetricChoice


def load_setups(uris, metrics=None):
    return [load_setup(choice, metrics or MetricChoice()) for choice in choose_setups(uris).shown]
