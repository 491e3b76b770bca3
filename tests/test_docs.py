"""The examples in the README and the manual run."""

import re
import sys

import pytest
from support import ROOT, build, run

from scripts import list_functions

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    """Each block of a language, with the number of its first line."""
    text = page.read_text(encoding="utf-8")
    for match in re.finditer(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        yield text.count("\n", 0, match.start(1)) + 1, match[1]


PROGRAMS = [
    pytest.param(language, code, id=f"{page.name}:{line}")
    for page in PAGES
    for language in ("c", "cpp")
    for line, code in blocks(page, language)
    if re.search(r"\bint\s+main\s*\(", code)
]
NEEDS = {"dawn.md": pytest.mark.dawn, "export.md": pytest.mark.wgpu}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=NEEDS.get(page.name, ()))
        for page in PAGES
        if any(blocks(page, "python"))
    ],
)
def test_python_blocks_run_in_order(page, tmp_path):
    script = ""
    for line, code in blocks(page, "python"):  # Padded, so that a traceback has the page's lines.
        script += "\n" * (line - 1 - script.count("\n")) + code
    (tmp_path / "page.py").write_text(script, encoding="utf-8")
    run([sys.executable, "page.py"], cwd=tmp_path)


@pytest.mark.parametrize(("language", "code"), PROGRAMS)
def test_programs_build_and_run(language, code, tmp_path):
    source = tmp_path / f"example.{language}"
    source.write_text(code, encoding="utf-8")
    run([build(tmp_path / "example", source)], cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        text = (page.parent / file if file else page).read_text("utf-8")
        titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-").lower() for title in titles]
        assert not anchor or anchor in anchors, f"{file}#{anchor}"


def test_the_list_of_functions_is_current():
    found = list_functions.PAGE.read_text(encoding="utf-8")
    assert found == list_functions.page(), "run scripts/list_functions.py"
