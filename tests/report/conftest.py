import pytest

from tests.report.distribution import write_distribution_study
from tests.report.study import write_study


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def distribution(tmp_path_factory):
    return write_distribution_study(tmp_path_factory.mktemp("distribution"))
