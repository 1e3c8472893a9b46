import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("agg")
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=3000)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def corpus():
    """The folder of public models and reference results."""
    if "SRM_CORPUS" not in os.environ:
        pytest.skip("SRM_CORPUS is not set")
    return Path(os.environ["SRM_CORPUS"])
