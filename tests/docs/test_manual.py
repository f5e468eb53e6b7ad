"""The manual says what the code does, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def test_the_reference_is_what_the_code_declares():
    script = "from testbed.reference import render; print(render(), end='')"  # apart from what other tests declare
    fresh = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert (ROOT / "docs/reference.md").read_text() == fresh, "run `python -m testbed.reference`"
    assert "| None |" not in fresh, "a setting has no description"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_every_variable_that_the_manual_names_exists():
    sources = [path for top in ("cli", "libs", "services", "testbed") for path in (ROOT / top).rglob("*.py")]
    code = "".join(path.read_text() for path in (*sources, ROOT / "compose.yaml", ROOT / "docs/reference.md"))
    named = {name for page in PAGES for name in re.findall(r"TRUNKLINE_(\w*[A-Z])\b", page.read_text())}
    assert not {name for name in named if not re.search(rf'[_"]{name.removesuffix("_FILE")}(_FILE)?\b', code)}
