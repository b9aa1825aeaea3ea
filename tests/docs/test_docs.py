"""Each page's Python blocks, and the `bcart` lines of its shell blocks, run from top to bottom."""

import re
import shlex
from pathlib import Path

import matplotlib
import pytest
from click.testing import CliRunner

from bcart_jax._cli import main

ROOT = Path(__file__).parents[2]
# A block whose fence reads "json title=NAME" is saved as that file, for the commands below it.
BLOCK = re.compile(r"^```(\w*)(?: title=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SHELLS = ("sh", "bash", "shell", "console")
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if re.search(r"^```python|^(\$ )?bcart ", page.read_text(encoding="utf-8"), re.MULTILINE)
]


def run_bcart_lines(block):
    for line in block.replace("\\\n", " ").splitlines():
        words = (
            shlex.split(line.removeprefix("$ "), True) if re.match(r"(\$ )?bcart ", line) else []
        )
        if words:
            end = words.index(">") if ">" in words else len(words)
            result = CliRunner().invoke(main, words[1:end], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.stderr}"
            if end < len(words):
                Path(words[end + 1]).write_bytes(result.stdout_bytes)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    names = {"__name__": "__main__"}
    for language, file_name, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file_name:
            Path(file_name).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language in SHELLS:
            run_bcart_lines(block)


def test_the_readme_and_the_guide_are_read_in_ten_minutes():
    pages = [ROOT / "README.md", *ROOT.glob("docs/guide/*.md")]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= 3000


def test_links_lead_to_a_file_and_a_heading():
    for page in ROOT / "README.md", *ROOT.glob("docs/**/*.md"):
        text = BLOCK.sub("", page.read_text(encoding="utf-8"))
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {name}#{anchor}"
