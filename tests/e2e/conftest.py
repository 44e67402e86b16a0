import pytest

from lab import Lab
from support.cli import Cli
from support.names import NO_GOOGLE


@pytest.fixture(scope="session")
def running_lab():
    with Lab(cores=1) as lab:  # beside other workers' labs, more would only spin
        yield lab


@pytest.fixture
def lab(running_lab, request):
    """A clean cluster. Mark a test `cluster(operators=False)` or `cluster(version=...)` for another.

    One that needs MIG or DCGM takes `cluster(lean=False)`.
    """
    marker = request.node.get_closest_marker("cluster")
    running_lab.reset(**{"lean": True} | (marker.kwargs if marker else {}))
    yield running_lab
    running_lab.check()


@pytest.fixture
def cli(lab, tmp_path):
    cli = Cli(tmp_path, lab.env)
    yield cli
    cli.stop()


@pytest.fixture
def without_google(cli):
    """Its client takes half a second to import, and most commands do as well without it."""
    cli.env |= NO_GOOGLE


@pytest.fixture
def exhaustive(request):
    return request.config.getoption("--exhaustive")
