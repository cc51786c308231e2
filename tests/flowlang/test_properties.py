import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrun_core import Host, WorkflowCodeError, run_workflow
from agentrun_core.admission.validation import validate_document
from agentrun_core.document.values import equal
from agentrun_flowlang import FlowCompileError, compile_flow
from support.flow_programs import Generator, Stopped, echo
from support.flows import EXAMPLES, ask, program, run_source

TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|//.*|[0-9][\w.+]*|\w+|[-=!<>]=|->|\S')
GLOSSARY = (EXAMPLES / "glossary.flow").read_text(encoding="utf-8")
NOISE = [*'{}[]()"\\\0\t;=?.,é', "1e999", "01", "null", "[]", "previous", "Verification", "stage"]


def check_against_direct_evaluation(seed):
    source, given, evaluate = Generator(random.Random(seed)).workflow()
    workflow = compile_flow(source)
    assert validate_document(workflow.to_dict(), given, check_code=False).ok, source
    try:
        expected = ["complete", evaluate()]
    except Stopped:
        expected = ["escalated", None]
    try:
        result = run_workflow(workflow, given, Host(agent=echo))
        found = [result.status, result.output]
    except WorkflowCodeError as error:
        assert re.search("division by zero|overflowed", str(error)), source
        found = ["escalated", None]
    assert equal(found, expected), source
    return found[0]


def test_generated_programs_agree_with_a_direct_evaluation():
    statuses = [check_against_direct_evaluation(seed) for seed in range(120)]
    assert statuses.count("complete") > 60


def mutated(source, chance):
    tokens = TOKEN.findall(source)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at = chance.randrange(len(tokens))
        alike = [token for token in tokens if token.isidentifier() == tokens[at].isidentifier()]
        other = chance.choice(chance.choice([alike, alike, NOISE]))
        tokens[at] = chance.choice(["", other, other, f"{other} {tokens[at]}", tokens[at][:-1]])
    return "\n".join(tokens)


def check_mutant(seed):
    """Whether it compiled."""
    chance = random.Random(seed)
    source = mutated(Generator(chance).workflow()[0] if seed % 2 else GLOSSARY, chance)
    try:
        compile_flow(source, "w.flow")
    except FlowCompileError as error:
        check_located(error, source)
        return False
    return True


def check_located(error, source):
    lines = re.split(r"\r\n?|\n", source.removeprefix("\ufeff"))
    for found in error.diagnostics:
        assert found.source_line == lines[found.line - 1]
        assert 1 <= found.column <= len(found.source_line) + 1
        assert found.fix
        assert "compiled document" not in found.message, "the checker let a fault through"
        assert f"w.flow:{found.line}:{found.column}: " in str(error)


def test_mutated_source_compiles_or_gives_a_located_error():
    assert 0 < sum(map(check_mutant, range(400))) < 100


@given(st.text(), st.integers(0, len(GLOSSARY) - 3))
def test_a_file_that_breaks_off_in_any_text_gives_a_located_error(text, cut):
    source = GLOSSARY[:cut] + text + "\n@"
    with pytest.raises(FlowCompileError) as caught:
        compile_flow(source, "w.flow")
    check_located(caught.value, source)


@pytest.mark.parametrize("seed", range(10))
def test_comments_and_layout_do_not_change_the_pin(seed):
    chance = random.Random(seed)
    source = Generator(chance).workflow()[0] if seed else GLOSSARY
    gaps = [" ", "\t", "\r\n", "\n\n", ' // "a" { stage: é\n']
    tokens = [token for token in TOKEN.findall(source) if not token.startswith("//")]
    relaid = "".join(token + chance.choice(gaps) for token in tokens)
    assert compile_flow(relaid).pin == compile_flow(source).pin


FRAGMENTS = ["{secret}", "{secret?}", "{", "}", '"', "'", "`${1}`", "\\", "*/", "//", "\u2028"]
TEXT = st.lists(st.sampled_from([*FRAGMENTS, '"); throw 1; ("']) | st.text(), max_size=4)


@settings(max_examples=40)
@given(TEXT.map(lambda parts: "".join(parts) + "."))
def test_strings_stay_text(text):
    literal, seen = json.dumps(text, ensure_ascii=False), []
    given = f'{{ plain: {literal}, nested: [{{ a: {literal} }}], made: "" + {literal} }}'
    body = f"""
        let answer = {ask("text", given).replace('"Do it"', literal)}
        require answer != {literal} else {literal}
        return 1"""

    def agent(request):
        seen.append((request.instructions, request.state))
        return text

    result = run_source(program(body, fields="secret: text"), {"secret": "leak"}, agent=agent)
    assert seen == [(text, {"plain": text, "nested": [{"a": text}], "made": text})]
    assert result.escalation.summary == text
