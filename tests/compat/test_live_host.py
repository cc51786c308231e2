import pytest

from agentrun_compat import check
from agentrun_core import Host, Tool, load_workflow, run_workflow
from agentrun_core.errors import AdmissionError
from support.compat import blockers, by_value, judge, shell
from support.documents import agent, call, child, document


def never(*_, **__):
    raise AssertionError("a check calls nothing")


NEEDY = document(
    by_value(judge(), child("c", call("search"), agent("a", sopSection="Scope"))), shell()
)


def test_it_finds_what_admission_refuses():
    host = Host(agent=never, sop="## Scoop\nText.")
    with pytest.raises(AdmissionError) as refusal:
        run_workflow(load_workflow(NEEDY), {"which": "a"}, host)

    report = check(NEEDY, host)

    assert len(report.findings) == 4
    assert [(found.path, found.message) for found in report.findings] == [
        (issue.path, issue.message) for issue in refusal.value.issues
    ]
    assert [kind for kind, supported in report.node_kinds.items() if not supported] == ["judge"]


def test_a_host_that_has_it_all():
    host = Host(
        agent=never, judge=never, shell=never, tools={"search": never}, sop="## Scope\nText."
    )
    assert check(NEEDY, host).findings == ()


def test_grants():
    host = Host(agent=never, tools={"save": never, "read": Tool(never, effect="read")})
    read_only = {"flow": {"write": []}}
    workflow = document(
        agent("a", tools=["read", "save", "absent"], metadata=read_only),
        call("save", metadata=read_only),
    )
    assert blockers(workflow, host) == [
        ("agent_tool:save", "differs"),
        ("agent_tool:absent", "differs"),
        ("host:TOOL_NOT_GRANTED", "refused"),
    ]


def test_an_invalid_document_is_reported_first():
    found = blockers(document(judge(out="Missing")), Host())
    assert found == [("invalid:SCHEMA_UNKNOWN", "refused")]
