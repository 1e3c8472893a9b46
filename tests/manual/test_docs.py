"""Each page's snippets run in order as one program, and each public name is documented."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import srm

ROOT = Path(__file__).parents[2]
SNIPPET = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [
    *("srm", "srm.connect", "srm.explain", "srm.nn", "srm.plots", "srm.regions", "srm.theorems"),
    *("srm_converters", "srm_hardware"),
]


def words(text):
    """Numbers may differ between machines, but what a page shows must have the right form."""
    return re.sub(r"[-+]?\d[\d,]*\.?\d*(e[-+]?\d+)?|[\s─]+", "", text)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if SNIPPET.search(p.read_text())], ids=lambda p: p.name
)
def test_snippets_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "__main__"}
    for code, shown in SNIPPET.findall(page.read_text()):
        exec(compile(code, page.name, "exec"), scope)
        printed = capsys.readouterr().out
        if shown and page.stem in ("engine", "model"):
            assert printed == shown
        elif shown:
            assert words(printed) == words(shown)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def public_names(module):
    names = getattr(module, "__all__", None) or [
        name
        for name, thing in vars(module).items()
        if not name.startswith("_") and getattr(thing, "__module__", "").startswith(module.__name__)
    ]
    return {name: getattr(module, name) for name in names if callable(getattr(module, name))}


@pytest.mark.parametrize("module", MODULES)
def test_public_names_have_docstrings_whose_examples_hold(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for name, thing in public_names(importlib.import_module(module)).items():
        assert thing.__doc__, name
        if inspect.isfunction(thing):
            assert "Args:" in thing.__doc__ and ">>>" in thing.__doc__, name
        for test in doctest.DocTestFinder().find(thing, name, globs={"srm": srm, "np": np}):
            runner.run(test)
    plt.close("all")
    assert runner.tries and not runner.failures
