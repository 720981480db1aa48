import doctest
import re
import sys
from pathlib import Path

import pytest

import featurecache as fc

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if CODE.search(page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page):
    exec(compile("\n".join(CODE.findall(page.read_text())), page.name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize(
    "module", sorted({getattr(fc, name).__module__ for name in fc.__all__ if name != "nn"})
)
def test_docstrings_show_what_happens(module):
    assert doctest.testmod(sys.modules[module]).failed == 0
