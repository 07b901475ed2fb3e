import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("quick", max_examples=50, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("PATHFLOW_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_dir():
    """The public data sets, which are read in place and not shipped with the project."""
    if not DATA.is_dir():
        pytest.skip(f"the public data sets are not at {DATA}; set PATHFLOW_DATA")
    return DATA


def pytest_collection_modifyitems(items):
    # The notebooks take longest, so they start first and leave no worker idle at the end.
    items.sort(key=lambda item: item.path.name != "test_notebooks.py")
