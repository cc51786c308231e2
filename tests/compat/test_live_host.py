import pytest

from agentrun_compat import check
from agentrun_core import Host, Limits, Provider, Tool, load_workflow, run_workflow
from agentrun_core.errors import AdmissionError
from support.compat import blockers, by_value, judge, shell, when
from support.documents import YES_NO, agent, call, child, document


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


JEV = Host(providers={"jev": Provider(never, models=["small"], question_types=["noul"])})
ANY_JUDGE = Host(agent=never, judge=never, limits=Limits(questions_per_request=1))
SCHEMAS = {
    "Two": {"type": "object", "properties": dict.fromkeys("ab", YES_NO["properties"]["ok"])},
    "Choice": {
        "type": "object",
        "properties": {"c": {"type": "string", "enum": ["a"], "description": "Which?"}},
    },
}


@pytest.mark.parametrize(
    ("host", "step", "code"),
    [
        (JEV, judge(provider="jev", model="small", timeoutMs=5), None),
        (JEV, judge(provider="jevv"), "PROVIDER_MISSING"),
        (JEV, judge(model="large"), "PROVIDER_UNSUPPORTED"),
        (JEV, judge(out="Choice"), "PROVIDER_UNSUPPORTED"),
        (JEV, judge(images={"photo": "a.png"}), "PROVIDER_UNSUPPORTED"),
        (JEV, when("ask", instructions="Fine?", evidence="required"), "PROVIDER_UNSUPPORTED"),
        (ANY_JUDGE, judge(timeoutMs=5), "PROVIDER_MISSING"),
        (ANY_JUDGE, agent("a", verify={"out": "Two"}), "QUESTION_LIMIT"),
        (ANY_JUDGE, agent("a", context="fork"), "FORK_UNSUPPORTED"),
        (Host(agent=never), agent("a", verify={"out": "YesNo"}), "ADAPTER_MISSING"),
        (Host(profiles={}), agent("a", metadata={"flow": {"agent": "writer"}}), "PROFILE_MISSING"),
    ],
)
def test_judges_and_agents(host, step, code):
    expected = [(f"host:{code}", "refused")] if code else []
    assert blockers(document(step, schemas=SCHEMAS), host) == expected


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
