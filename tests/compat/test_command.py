import json
import subprocess
import sys

import pytest

from agentrun_command.main import main
from agentrun_compat.listing import feature_tables
from support.compat import by_value, noop
from support.documents import agent, document, node
from support.processes import agentrun
from support.shared import REPOSITORY


@pytest.fixture
def compat(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.json").write_text(json.dumps(document(agent("a"))))
    (tmp_path / "new.json").write_text(json.dumps(document(by_value())))

    def run(*arguments):
        status = main(["compat", *arguments])
        return status, *capsys.readouterr()

    return run


def test_json(compat):
    status, out, _ = compat("new.json", "--target", "dsl@beta.9", "--json")
    result = json.loads(out)
    assert (status, result["compatible"]) == (1, False)
    assert result["node_kinds"] == {"chain": True, "route": True, "code": True}
    [finding] = result["findings"]
    assert finding.keys() == {
        "path",
        "label",
        "feature",
        "severity",
        "message",
        "fix",
        "first_release",
    }
    assert compat("new.json", "--target", "dsl@beta.10", "--json")[0] == 0


def test_text(compat):
    status, out, _ = compat("new.json", "--target", "server")
    assert status == 1
    assert "  code   not supported\n" in out
    assert '  at /root/steps/0/branches/b~1c/body "b"\n  fix: start the server' in out
    assert out.endswith("new.json is not compatible with server (2 refused)\n")


def test_a_documents_text_stays_text(compat, tmp_path):
    sly = node("x\x1b[2J", "a\nnew.json is compatible")
    (tmp_path / "new.json").write_text(json.dumps(document(sly)))
    out = compat("new.json", "--target", "this")[1]
    assert "\x1b" not in out
    assert "\nnew.json is compatible" not in out


def test_matrix(compat):
    arguments = ("old.json", "new.json", "--target", "dsl@beta.9", "--target", "pi@beta.35")
    status, out, _ = compat(*arguments)
    assert status == 1
    assert [line.split() for line in out.splitlines()[:3]] == [
        ["dsl@beta.9", "pi@beta.35"],
        ["old.json", "yes", "yes"],
        ["new.json", "refused", "unknown"],
    ]
    cells = json.loads(compat(*arguments, "--json")[1])
    assert [(c["document"], c["target"], c["compatible"]) for c in cells][1:3] == [
        ("old.json", "pi@beta.35", True),
        ("new.json", "dsl@beta.9", False),
    ]


def test_oldest(compat, tmp_path):
    status, out, err = compat("new.json", "--oldest")
    assert (status, out) == (0, "dsl@beta.10\n")
    assert "route.valuePath" in err
    assert json.loads(compat("old.json", "--oldest", "--json")[1])["oldest"] == "dsl@beta.1"
    (tmp_path / "new.json").write_text(json.dumps(document(noop(colour="red"))))
    assert compat("new.json", "--oldest")[:2] == (1, "no release runs it\n")


def test_a_target_alone_lists_what_it_supports(compat):
    status, out, _ = compat("--target", "pi@beta.20")
    assert status == 0
    assert "  refused: artifact (Pi delivers no artifacts)\n" in out
    listed = json.loads(compat("--target", "pi@beta.20", "--json")[1])
    assert listed["node_kinds"]["map"] and not listed["node_kinds"]["artifact"]
    assert listed["fields"]["map.failedAs"] and not listed["fields"]["agent.max_turns"]


def test_a_profile_file(compat, tmp_path):
    (tmp_path / "ours.json").write_text('{"extends": "server", "node_kinds": {"code": true}}')
    status, out, _ = compat("new.json", "--target", "ours.json")
    assert status == 0
    assert out.endswith("new.json is compatible with ours.json\n")


def test_a_live_host(compat, tmp_path):
    (tmp_path / "hosts.py").write_text("from agentrun_core import Host\nbare = Host()\n")
    result = agentrun("compat", "old.json", "--host", "hosts:bare", cwd=tmp_path)
    assert result.returncode == 1
    assert "needs an agent" in result.stdout
    assert "not compatible with hosts:bare" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["old.json"], "give --target, --host or --oldest"),
        (["old.json", "--target", "brige"], 'did you mean "bridge"'),
        (["old.json", "--target", "gone.json"], "cannot read gone.json"),
        (["gone.json", "--target", "this"], "cannot read gone.json"),
        (["old.json", "--oldest", "--target", "this"], "neither --target nor --host"),
        (["--host", "a:b"], "needs a document"),
        (["probe", "--jobs", "0", "--", "true", "{}"], "should be above 0"),
    ],
)
def test_a_mistake_gets_a_message(compat, arguments, message):
    status, out, err = compat(*arguments)
    assert (status, out) == (1, "")
    assert message in err


def test_a_plain_check_of_standard_input_imports_little():
    script = (
        "import sys; from agentrun_command.main import main; "
        "assert main(['compat', '-', '--target', 'server']) == 0; "
        "print({'prefect', 'asyncio', 'rich', 'opentelemetry'} & sys.modules.keys())"
    )
    text = json.dumps(document(agent("a")))
    result = subprocess.run(
        [sys.executable, "-c", script], input=text, capture_output=True, text=True
    )
    assert result.stdout.endswith("set()\n"), result.stdout + result.stderr


def test_the_feature_tables_in_the_docs_are_current():
    page = (REPOSITORY / "docs/host-features.md").read_text()
    assert page.endswith(feature_tables()), "end the page with `agentrun compat features`"
