from contextlib import contextmanager

import pytest
from matplotlib.figure import Figure

from distsearch.report import write_report
from tests.report.distribution import write_distribution_study
from tests.report.pair import write_pair
from tests.report.study import write_study


@contextmanager
def _rendering_only(*endings):
    """Rendering takes most of a report's time. Every figure is still made, and `study` renders each in both formats."""
    render = Figure.savefig

    def save(figure, path, **options):
        if path.suffix in endings:
            render(figure, path, **options)
        else:
            path.write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", save)
        yield


@pytest.fixture
def without_pdfs():
    with _rendering_only(".svg"):
        yield


@pytest.fixture
def without_images():
    with _rendering_only():
        yield


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def distribution(tmp_path_factory):
    with _rendering_only(".svg"):
        return write_distribution_study(tmp_path_factory.mktemp("distribution"))


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """With default settings."""
    folder = tmp_path_factory.mktemp("pair")
    with _rendering_only():
        return write_report([write_pair(folder / "run")], folder / "report").parent
