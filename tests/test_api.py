import inspect
import re
from pathlib import Path

import pytest

import skabc

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
MODULES = [skabc, *filter(inspect.ismodule, (getattr(skabc, name) for name in skabc.__all__))]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_the_page_lists_exactly_the_public_names(module):
    [row] = re.findall(rf"^\| `{module.__name__}` \|(.*?)\|", PAGE, re.MULTILINE)
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    public = {n for n in getattr(module, "__all__", own) if getattr(module, n) not in MODULES}
    assert set(re.findall(r"`(\w+)`", row)) == {name for name in public if name[0] != "_"}
