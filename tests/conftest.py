from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from hypothesis import settings
from matplotlib import pyplot

matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def public_data():
    """Read a public data set that is kept outside the project, or skip the test."""

    def read(name):
        path = Path(__file__).parents[2] / "shared" / "data" / name
        if not path.exists():
            pytest.skip(f"the public data set {name} is not in ../shared/data")
        return pd.read_csv(path)

    return read
