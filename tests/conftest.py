"""Tests use loopback only: no kubeconfig, Google login or metadata server of the machine is ever consulted."""

import os

os.environ["NO_GCE_CHECK"] = "true"  # google-auth reads it once, on import
os.environ["KUBECONFIG"] = os.devnull
os.environ["CLOUDSDK_CONFIG"] = os.devnull
for name in list(os.environ):
    ambient = ("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH", "CLOUDSDK_API", "KUBERNETES_SERVICE")
    if name.startswith(ambient):
        del os.environ[name]
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost"

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

pytest.register_assert_rewrite("support.golden")

from support.cli import Cli  # noqa: E402
from support.golden import compare  # noqa: E402

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def offline(tmp_path):
    """The installed command, with no cluster."""
    return Cli(tmp_path, {})


def pytest_collection_modifyitems(items):
    """The files with the longest tests go first, so that short tests keep every worker busy to the end."""
    longest = ("test_faults", "test_stops", "test_docs", "test_upgrade", "test_install", "test_machine_api")
    items.sort(key=lambda item: (item.path.parent.name != "e2e", item.path.stem not in longest))


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="Rewrite the files in tests/golden.")
    parser.addoption(
        "--exhaustive", action="store_true", help="Stop commands at every write in every way, and upgrade more nodes."
    )


@pytest.fixture
def golden(request):
    return lambda path, text: compare(path, text, request.config.getoption("--update-golden"))
