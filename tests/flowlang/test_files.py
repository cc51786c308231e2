"""The examples, the commands, and files as people save them."""

import json
import re
import runpy

import pytest

from agentrun_compat import check
from agentrun_core import load_workflow, run_workflow
from agentrun_flowlang import FlowCompileError, compile_flow
from support.flows import EXAMPLES, program
from support.processes import agentrun
from support.shared import REPOSITORY

GLOSSARY = EXAMPLES / "glossary.flow"


@pytest.fixture
def host():
    return runpy.run_path(str(EXAMPLES / "offline_host.py"))["host"]


@pytest.mark.parametrize(
    ("name", "part", "value", "task_runs"),
    [
        ("headline", "text", "The harbour reopens on Monday", ["draft", "draft/writer"]),
        (
            "glossary",
            "verification",
            {"passed": True},
            [
                *("execute", "execute/page [0.0]", "execute/page [1.0]"),
                *("plan", "plan/planner", "summarize", "summarize/reporter"),
            ],
        ),
    ],
)
def test_an_example_runs_on_prefect_with_no_task_runs_for_glue(
    api, host, name, part, value, task_runs
):
    from agentrun_prefect import to_flow

    given = json.loads((EXAMPLES / f"{name}.input.json").read_text(encoding="utf-8"))
    result = to_flow(load_workflow(EXAMPLES / f"{name}.flow"), host)(**given)
    assert result.output[part] == value
    found = api.task_runs(result.flow_run_id, len(task_runs))
    assert sorted(run["name"] for run in found) == task_runs


def test_a_failed_verification_is_data(host):
    result = run_workflow(load_workflow(GLOSSARY), {"terms": ["pin"], "max_characters": 9}, host)
    assert (result.status, result.output["verification"]) == ("complete", {"passed": False})


def test_compat_finds_nothing_but_the_requests_that_other_hosts_ignore():
    findings = check(load_workflow(GLOSSARY), "dsl@beta.53").findings
    assert {finding.feature for finding in findings} == {
        f"behaviour:metadata.flow.{name}" for name in ("agent", "write", "limits")
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_as_people_save_it_keeps_its_pin_and_its_positions(tmp_path, encoding, newline):
    source = program('// 説明\n\xa0\treturn "Größe 😀"', "text")
    path = tmp_path / "my flöws" / "A.FLOW"
    path.parent.mkdir()
    path.write_text(source, encoding=encoding, newline=newline)
    workflow = load_workflow(path, pin=compile_flow(source).pin)
    assert workflow.bindings.sources == {"/root/steps/0": f"{path}:4:10"}


def test_compile_prints_the_document_that_other_commands_see():
    printed = agentrun("compile", "-", input=GLOSSARY.read_text(encoding="utf-8"))
    pin = load_workflow(json.loads(printed.stdout)).pin
    assert agentrun("pin", GLOSSARY).stdout == f"{pin}\n"


def test_a_command_reports_compile_errors_on_standard_error(tmp_path):
    (tmp_path / "bad.flow").write_text(program("return nope"), encoding="utf-8")
    done = agentrun("compile", "bad.flow", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "bad.flow:3:8: " in done.stderr
    assert "Traceback" not in done.stderr


def test_the_manual_shows_a_program_that_compiles_and_the_error_that_a_change_gives():
    page = (REPOSITORY / "docs" / "flow-language.md").read_text(encoding="utf-8")
    source = re.search(r"```flow\n(.*?)```", page, re.DOTALL)[1]
    compile_flow(source)
    with pytest.raises(FlowCompileError) as caught:
        compile_flow(source.replace(" after draft", ""), "reply.flow")
    assert str(caught.value) in page
