import json
import sys

import pytest

from agentrun_compat import load_profile
from agentrun_compat.listing import listing
from agentrun_compat.outline import Outline
from agentrun_compat.probing import ProbeError, probe
from agentrun_compat.validate_command import ValidateCommand
from support.compat import blockers, is_valid, noop
from support.documents import agent, call, document
from support.processes import BIN, agentrun

SYNTAX = ("node_kinds", "fields", "predicates", "transports")


def supported(profile):
    listed = listing(load_profile(profile))
    return {f"{section}:{name}" for section in SYNTAX for name, ok in listed[section].items() if ok}


def exact_bounds(profile):
    return {name: most for name, most in profile["bounds"].items() if isinstance(most, int)}


def refusing(refuses):
    """A host that validates as we do, and also refuses some nodes."""
    return lambda d: is_valid(d) and not any(refuses(site.node) for site in Outline(d).sites)


@pytest.fixture(scope="module")
def ours():
    return probe(is_valid, jobs=1)


def test_our_own_validation_gives_this(ours):
    assert supported(ours) == supported("this")
    assert exact_bounds(ours) == {}


def test_what_acceptance_cannot_show_stays_unknown(ours):
    assert blockers(document(noop(), agent("a", max_turns=3)), ours) == []
    assert blockers(document(call("search", args={"q": "{q?}"})), ours) == [
        ("behaviour:optional_placeholder", "unknown"),
        ("tool:search", "unknown"),
    ]


def test_a_restricted_host_shows_exactly_its_restrictions():
    def refuses(node):
        return (
            node["node"] in ("extract", "code")
            or node.get("via") == "tool"
            or "max_turns" in node
            or node.get("context") == "fork"
            or "backoff_s" in node.get("retry", {})
            or '"field_true"' in json.dumps(node)
            or node.get("maxIters", 0) > 37
            or len(node.get("branches", ())) > 5
            or len(node.get("steps", ())) > 19
        )

    profile = probe(refusing(refuses), jobs=1)

    inside = ("fields:extract.", "fields:code.", "fields:field_true.")
    assert {n for n in supported("this") - supported(profile) if not n.startswith(inside)} == {
        *("node_kinds:extract", "node_kinds:code", "predicates:field_true"),
        *("transports:tool", "fields:call.tool", "fields:call.args"),
        *("fields:agent.max_turns", "fields:agent.context=fork", "fields:call.retry.backoff_s"),
    }
    assert supported(profile) < supported("this")
    assert exact_bounds(profile) == {"loop.maxIters": 37, "parallel.branches": 5, "nodes": 20}


def test_a_key_that_the_host_accepts_without_reading_is_unknown():
    def ignores_providers_of_ask(workflow):
        workflow["root"].get("when", {}).pop("provider", None)
        return len(json.dumps(workflow)) < 2000 and is_valid(workflow)

    fields = probe(ignores_providers_of_ask, jobs=1)["fields"]
    assert (fields["ask.provider"], fields["ask.model"]) == ("unknown", True)


def test_a_host_that_takes_any_kind_shows_only_what_it_refuses():
    kinds = probe(lambda workflow: workflow["root"]["node"] != "sift")["node_kinds"]
    assert kinds.pop("sift") is False
    assert set(kinds.values()) == {"unknown"}


def test_a_command_that_refuses_or_accepts_everything():
    refusing_all = agentrun("compat", "probe", "--", "sh", "-c", "echo no licence; exit 2", "{}")
    accepting_all = agentrun("compat", "probe", "--", "true", "{}")

    assert (refusing_all.returncode, refusing_all.stdout) == (1, "")
    assert "refuses everything" in refusing_all.stderr
    assert "last words were: no licence" in refusing_all.stderr
    assert (accepting_all.returncode, accepting_all.stdout) == (1, "")
    assert "accepts everything" in accepting_all.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["true"], "needs {} where"),
        (["no-such-program", "{}"], "cannot run no-such-program"),
        ([sys.executable, "-c", "import time; time.sleep(600)", "{}"], "gave no answer"),
    ],
)
def test_a_command_that_gives_no_answer_is_no_refusal(command, message):
    with pytest.raises(ProbeError, match=message):
        ValidateCommand(command, timeout_s=0.2)({})


def test_a_killed_command_is_no_refusal():
    with pytest.raises(ProbeError, match="killed by signal 9"):
        ValidateCommand(["sh", "-c", "kill -9 $$", "{}"])({})


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_probing_the_validate_command_gives_this(tmp_path):
    file = tmp_path / "probed.json"
    command = (BIN / "agentrun", "validate", "{}", "--json")
    result = agentrun("compat", "probe", "--output", file, "--", *command, timeout=1700)
    assert result.returncode == 0, result.stderr
    assert supported(file) == supported("this")
