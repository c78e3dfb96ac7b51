import os
import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
# Each trains networks at the default budget.
SLOW = {"panel", "value_at_risk"}


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs_anywhere_and_saves_what_it_says(script, tmp_path, monkeypatch, capsys):
    if "from arch" in script.read_text("utf-8"):
        pytest.importorskip("arch", reason="this example needs the arch extra")
    if script.stem in SLOW and not os.environ.get("SKABC_SLOW"):
        pytest.skip("takes a minute; set SKABC_SLOW=1")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    saved = {line.removeprefix("Saved ") for line in lines if line.startswith("Saved ")}
    assert len(lines) > len(saved)
    assert {path.name for path in tmp_path.iterdir()} == saved
