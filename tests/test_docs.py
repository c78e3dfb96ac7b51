"""The Python blocks of each page run, in order, as one program."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda path: path.stem
)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    if page.stem != "simulators":
        exec(compile(program, page.name, "exec"), {"__name__": "__main__"})
        return
    if not (find_spec("numba") and find_spec("jax")):
        pytest.skip("needs the dev extra")
    # In a process of its own, since JAX objects to the tests that fork.
    check = "for e in by_numba, by_jax, by_awk: assert abs(e.params_['sigma'] - steps(y)) < 0.01"
    subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", f"{program}\n{check}"], check=True
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
