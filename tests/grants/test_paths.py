"""Which files a tool may be asked to write."""

from pathlib import Path

import pytest

from agentrun_core import (
    AdmissionError,
    Host,
    Tool,
    ToolRefusedError,
    WorkflowError,
    load_workflow,
    run_workflow,
)
from support.documents import agent, call, document


def asking_for(patterns):
    return {} if patterns is None else {"metadata": {"flow": {"write": patterns}}}


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "work").mkdir()
    return folder


@pytest.fixture
def resolve(workspace):
    """The path that a tool is given when a step asks for this one."""

    def run(given, host=("**",), step=None, effect="write", folder=workspace):
        tool = Tool(lambda path=Path("default.txt"): path, effect, paths=["path"])
        args = {} if given is ... else {"path": given}
        workflow = load_workflow(document(call("save", args=args, **asking_for(step))))
        host = Host(tools={"save": tool}, workspace=folder, write_paths=host)
        return run_workflow(workflow, {}, host).state["save"]

    return run


@pytest.mark.parametrize(
    ("path", "host", "step"),
    [
        ("a.txt", ["**"], None),
        ("out/a/b.md", ["out/**"], None),
        ("out/a/b.md", ["out/"], ["**/*.md"]),
        ("tmp/../out/a.md", ["x", "out/*"], ["./out/a.md"]),
        ("$(touch x) *", ["*"], None),
    ],
)
def test_a_path_that_both_allow_is_passed_on_resolved(resolve, workspace, path, host, step):
    assert resolve(path, host, step) == str((workspace / path).resolve())


@pytest.mark.parametrize(
    ("path", "host", "step"),
    [
        ("a.txt", [], None),
        ("a.txt", ["out/**"], ["**"]),
        ("a.txt", ["**"], ["out/**"]),
        ("out/a/b", ["out/*"], None),
        ("out/../a.txt", ["out/**"], None),
        ("outer/a", ["out/**"], None),
        ("out", ["out/**"], None),
        ("", ["**"], None),
        (["out/a", "b"], ["out/**"], None),
        (..., ["out/**"], None),
    ],
)
def test_a_path_that_either_forbids_is_refused(resolve, path, host, step):
    with pytest.raises(ToolRefusedError, match=r"effect_not_granted.*granted paths"):
        resolve(path, host, step)


@pytest.mark.parametrize("effect", ["read", "write"])
@pytest.mark.parametrize(
    "path",
    ["../../etc", "/etc/x", "../work2/a", "up/a", "dangling", "loop/../up/a", "a\0", "\ud800", 7],
    ids=ascii,
)
def test_no_path_leads_out_of_the_workspace(resolve, workspace, path, effect):
    (workspace / "up").symlink_to(workspace.parent)
    (workspace / "dangling").symlink_to(workspace.parent / "new")
    (workspace / "loop").symlink_to("loop")
    with pytest.raises(ToolRefusedError, match="effect_path_escape"):
        resolve(path, effect=effect)


def test_a_link_is_judged_by_where_it_leads(resolve, workspace):
    (workspace / "out").symlink_to("private")
    with pytest.raises(ToolRefusedError, match="effect_not_granted"):
        resolve("out/a", ["out/**"])


def test_a_read_needs_no_write_grant(resolve, workspace):
    assert resolve("a.txt", [], [], effect="read") == str(workspace / "a.txt")


def test_an_optional_path_may_be_null(resolve):
    assert resolve(None, []) is None


def test_a_step_that_may_write_nothing_cannot_call_a_write(resolve):
    with pytest.raises(AdmissionError, match="may write nothing"):
        resolve("a.txt", step=[])


@pytest.mark.parametrize(
    ("patterns", "granted"),
    [
        (None, ["read", "save", "run"]),
        (["out/**"], ["read", "save"]),
        ([], ["read"]),
        (7, ["read"]),
    ],
)
def test_a_step_that_limits_its_paths_loses_the_tools_that_cannot_be_held_to_them(
    patterns, granted
):
    tools = {
        "read": Tool(lambda: 1, effect="read"),
        "save": Tool(lambda path: 1, paths=["path"]),
        "run": lambda: 1,
    }
    workflow = load_workflow(document(agent("a", tools=list(tools), **asking_for(patterns))))
    host = Host(agent=lambda request: {"tools": list(request.tools)}, tools=tools)
    assert run_workflow(workflow, {}, host).state["a"]["tools"] == granted


def test_a_misspelt_path_argument_is_refused_when_the_tool_is_made():
    with pytest.raises(ValueError, match="'file'"):
        Tool(lambda path: 1, paths=["file"])


def test_a_workspace_that_cannot_be_made_is_named(resolve, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WorkflowError, match=r"cannot make the workspace .*file"):
        resolve("a.txt", folder=tmp_path / "file")
