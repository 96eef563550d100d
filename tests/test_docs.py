"""The manual's Python blocks run, top to bottom on each page, and its links lead somewhere."""

import importlib.util
import re
import subprocess
import sys

import pytest
from support import ROOT

PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def script_of(text):
    """The page's code, each line under the number that it has on the page."""
    script = ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n"))
        script += re.sub(f"(?m)^{block[1]}", "", block[2])
    return script


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```python" in text])
def test_the_code_runs(page, tmp_path):
    script = script_of(PAGES[page])
    assert script.strip()
    if re.search(r"(?m)^(import|from) mxnet", script) and not importlib.util.find_spec("mxnet"):
        pytest.skip("the page needs mxnet")
    (tmp_path / "page.py").write_text(script, "utf-8")
    result = subprocess.run([sys.executable, "-X", "utf8", "page.py"], cwd=tmp_path, capture_output=True, timeout=600)
    assert result.returncode == 0, result.stderr.decode(errors="replace")


@pytest.mark.parametrize("page", PAGES)
def test_links_to_files_are_whole(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", PAGES[page])
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (ROOT / page).parent.joinpath(target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in PAGES["README.md"]] == []
