import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.shared import REPOSITORY

pytestmark = pytest.mark.slow  # each checker reads all of Prefect

SAMPLE = Path(__file__).with_name("typing_sample.py")
SOURCES = [str(REPOSITORY / folder) for folder in ("", "compat", "integrations")]


def output_of(*arguments, cwd):
    done = subprocess.run([sys.executable, "-m", *arguments], cwd=cwd, capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def mypy(folder):
    settings = ["[mypy]", "strict = True", "follow_imports = silent"]
    (folder / "mypy.ini").write_text("\n".join([*settings, f"mypy_path = {','.join(SOURCES)}"]))
    found = map(json.loads, output_of("mypy", "--output=json", ".", cwd=folder).splitlines())
    return {(Path(f["file"]).name, f["line"]): f for f in found if f["severity"] == "error"}


def pyright(folder):
    (folder / "pyrightconfig.json").write_text(json.dumps({"extraPaths": SOURCES}))
    report = output_of("pyright", "--outputjson", "--pythonpath", sys.executable, cwd=folder)
    found = json.loads(report)["generalDiagnostics"]
    return {(Path(f["file"]).name, f["range"]["start"]["line"] + 1): f for f in found}


@pytest.mark.parametrize("check", [mypy, pyright])
def test_the_right_types_are_inferred_and_each_mistake_is_an_error(check, tmp_path):
    """The project that `agentrun init` writes is checked too, and has no mistakes."""
    output_of("agentrun_command", "init", cwd=tmp_path)
    assert (tmp_path / "flow.py").exists()
    (tmp_path / SAMPLE.name).write_text(source := SAMPLE.read_text())
    lines = enumerate(source.splitlines(), 1)
    wrong = {(SAMPLE.name, number) for number, line in lines if line.endswith("# wrong")}
    errors = check(tmp_path)
    assert [error["message"] for place, error in errors.items() if place not in wrong] == []
    assert errors.keys() == wrong
