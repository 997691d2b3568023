"""Every Python block of the README and the manual runs, a page at a time."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

import karmed

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), scope)
    assert "ka" in scope


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: \S+\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    assert set(listed) ^ set(karmed.__all__) == {"figures", "draw"}


def test_the_notebook_shows_each_plot_once():
    notebook = nbformat.read(ROOT / "examples" / "chapter2.ipynb", as_version=4)
    cells = [cell for cell in nbclient.execute(notebook).cells if cell.cell_type == "code"]
    pictures = [sum("image/png" in x.get("data", ()) for x in cell.outputs) for cell in cells]
    assert pictures == [1, 1, 2, 2, 1, 2, 1, 1, 1, 1, 1, 1]
    assert not any(x.get("name") == "stderr" for cell in cells for x in cell.outputs)
