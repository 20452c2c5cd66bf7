import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def skip_outside_ci(reason):
    """CI provides the real data, Java and a display, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    """The folder of real microscopy files."""
    folder = Path(os.environ.get("RLTV_FIJI_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        skip_outside_ci("No real microscopy files: set RLTV_FIJI_TEST_DATA to their folder.")
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs all of ImageJ's tests, so that each host starts once, and the other runs the rest."""
    for item in items:
        if item.path.parent.name == "fiji":
            item.add_marker(pytest.mark.xdist_group("imagej"))
