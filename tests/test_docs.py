"""Every python block of the README and the docs is run, as a reader would paste them.

A page's blocks run in order as one script, in an empty folder, with a Prefect server and no keys.
`<!-- not run -->` on the line before a block leaves it out, though it must still compile.
"""

import os
import re
import subprocess
import sys
import textwrap
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT

import pytest

from support.shared import REPOSITORY

BLOCK = re.compile(
    r"^(?P<skip> *<!-- not run -->\s*\n)?(?P<indent> *)```python\b.*\n"
    r"(?P<code>(?:.*\n)*?)(?P=indent)```",
    re.MULTILINE,
)
PAGES = {
    str(path.relative_to(REPOSITORY)): text
    for path in sorted([REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")])
    if BLOCK.search(text := path.read_text(encoding="utf-8"))
}


def script_of(page):
    """The blocks that run, each on the lines that it has in the page, for true tracebacks."""
    script = ""
    for block in BLOCK.finditer(page):
        if not block["skip"]:
            script += "\n" * (page.count("\n", 0, block.start("code")) - script.count("\n"))
            script += textwrap.dedent(block["code"])
    return script


def test_blocks_keep_their_lines_and_marked_ones_are_left_out():
    page = "```python\na\n```\n<!-- not run -->\n```python\nb\n```\n- c\n  ```python\n  d\n  ```\n"
    assert script_of(page).splitlines() == ["", "a", *[""] * 7, "d"]


@pytest.mark.parametrize("name", PAGES)
def test_the_python_blocks_of_a_page_run(name, api, tmp_path):
    for block in BLOCK.finditer(PAGES[name]):
        compile(textwrap.dedent(block["code"]), name, "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT)
    script, folder = tmp_path / "page.py", tmp_path / "empty"
    script.write_text(script_of(PAGES[name]), encoding="utf-8")
    folder.mkdir()
    done = subprocess.run(
        [sys.executable, script],
        cwd=folder,
        env={k: v for k, v in os.environ.items() if not k.endswith("_API_KEY")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{name}, whose line numbers these are:\n{done.stderr[-4000:]}"
