import json
import subprocess
import sys

import jsonschema
import jsonschema_rs
import pytest

from agentrun_command.main import main
from agentrun_core.document.published_schema import document_schema
from support import documents as d
from support.corpus import VALID_DOCUMENTS
from support.processes import agentrun


@pytest.fixture(scope="module")
def editor():
    return jsonschema_rs.validator_for(document_schema())


def test_schema_prints_a_well_formed_schema(capsys):
    assert main(["schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["required"] == ["v", "name", "schemas", "output", "root"]


@pytest.mark.parametrize("document", VALID_DOCUMENTS)
def test_the_schema_accepts_every_shared_document(editor, document):
    editor.validate(document)


@pytest.mark.parametrize(
    "node",
    [
        {"label": "no kind", "code": "s => s"},
        d.agent("a", as_=None),
        d.agent("a", maxTurns=1),
        d.each("m", "x", d.agent("a"), maxConcurrency=0),
        d.gate("g", {"path": "x"}),
        d.call("c", via="shell"),
        d.node("artifact", "a", type="markdown", path="no-instructions.md"),
    ],
)
def test_the_schema_refuses_a_misshapen_node(editor, node):
    assert editor.is_valid(d.document(d.agent("a")))
    assert not editor.is_valid(d.document(node))


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "new" / "my project"
    assert main(["init", str(folder)]) == 0
    return folder


def python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_new_project_passes_its_own_tests(project):
    assert "4 passed" in python("-m", "pytest", "-q", cwd=project)


def test_a_new_project_runs_from_the_command_line(project):
    arguments = ["workflow.json", "input.json", "--host", "host:host", "--engine", "local"]
    done = agentrun("run", *arguments, "--json", cwd=project)
    assert "team plan" in json.loads(done.stdout)["output"]["text"], done.stderr


def test_a_new_project_runs_on_prefect(project, api):
    assert "team plan" in python("flow.py", cwd=project)


def test_init_writes_nothing_if_one_file_exists(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "host.py").write_text("mine")
    (tmp_path / "flow.py").symlink_to(tmp_path / "not-yet")
    assert main(["init"]) == 1
    assert "flow.py, host.py" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flow.py", "host.py"]
    assert (tmp_path / "host.py").read_text() == "mine"
