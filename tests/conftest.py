import os
import signal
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


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run `srm` in a temporary folder. Returns its exit code or error message, and its output."""
    from srm_cli import main

    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr("sys.argv", ["srm", *line.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, capsys.readouterr().out

    return run


@pytest.fixture(autouse=True)
def usual_ctrl_c():
    """A background job ignores SIGINT, and importing Brian2 installs a handler of its own."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
