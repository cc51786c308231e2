"""In each faulty program, ^ stands just before the place that the error should point at."""

import pickle

import pytest

from agentrun_core import WorkflowError
from agentrun_flowlang import FlowCompileError, compile_flow
from support.flows import ask, diagnostics_of, program

FIELDS = "n: number, s: text, maybe: Box?, list: number[]"
TYPES = "type Box { size: number } type Claim { inner: Proof[]? } type Proof { v: Verification }"
ONE = "-> number { return 1 }"

IN_THE_PIPELINE = [
    ("return ^input.s", "expected number, and found text", "type number"),
    ("return 1 ^+ input.s", "+ cannot take number and text", "nothing is converted"),
    ("let a = 1 ^== true return 1", "different types: number and bool", "one type"),
    ("let a = 1 < 2 ^< 3 return 1", "< cannot take bool and number", "two numbers"),
    ("let a = ^not input.n == 1 return 1", "`not` needs bool", "not (a == b)"),
    ('let a = [1, ^"b"] return 1', "different types", "one type"),
    ("return input.^lst", 'In has no field "lst"', '"list"'),
    ("return input.list.^length", "has no field", "len("),
    ("return input.maybe.^size", "may be null", "!= null"),
    ("let a = input.maybe != null or input.maybe.^size > 0 return 1", "may be null", "!= null"),
    ("return if input.maybe == null { return input.maybe.^size } else { return 0 }", "null", "!="),
    ("return len(^input.n)", "number has no length", "list or text"),
    ("return ^lem(input.s)", 'no function "lem"', '"len"'),
    ("let a = all(^input.list) return 1", "expected bool[], and found number[]", "bool[]"),
    ("let total = 1 return ^totl", '"totl" is not defined', '"total"'),
    ("return ^previous", "not defined", "`retry`"),
    ("let a = if true { let b = 1 return b } else { return 2 } return ^b", "not defined", "let"),
    ("let a = 1 let ^a = 2 return a", "already has a value, from line 3", "another name"),
    ("let a = { b: 1, ^b: 2 } return 1", "given twice", "only one"),
    ('let a = if true { return 1 } else { return ^"b" } return 1', "the branches", "one type"),
    ("return if ^input.n { return 1 } else { return 2 }", "expected bool", "comparison"),
    ("let a = parallel x in ^input.s { return x } return 1", "needs a list", "list"),
    ("return retry ^0 { return 1 } until true", "whole number", "retry 2"),
    ("return retry ^1.5 { return 1 } until true", "whole number", "retry 2"),
    ("let a = ^retry 2 { return [previous] } until true return 1", "changes with", "stage"),
    (
        "let a = retry 2 { stage b -> ^Bix { return previous } return 1 } until true return 1",
        'no type "Bix"',
        '"Box"',
    ),
    ('require true else ^" " return 1', "message is blank", "quotes"),
    ("stage a -> Box { return ^{} } return 1", "lacks: size", "every field"),
    ("stage a -> Box { return { ^sise: 1 } } return 1", "no field", '"size"'),
    ("stage a -> ^string { return 1 } return 1", 'no type "string"', '"text"'),
    # Dependencies
    (f"stage a {ONE} stage b -> number {{ return ^a }} return b", "not declare", "b after a"),
    (f"stage b after ^a -> number {{ return a }} stage a {ONE} return b", "no earlier", "above"),
    (f"stage a after ^a {ONE} return a", "no earlier stage", "above"),
    (f"parallel {{ stage a {ONE} stage b after ^a {ONE} }} return b", "same time", "below"),
    (f"let a = 1 stage b after ^a {ONE} return b", "not a stage", "take it out"),
    (
        f"stage a {ONE} stage b after a -> number {{ stage c -> number {{ return ^a }} return c }}"
        "return b",
        'stage "c" reads stage "a"',
        "c after a",
    ),
    (
        f"stage a {ONE} stage b -> number {{ stage c after ^a {ONE} return c }} return b",
        'stage "b" reads stage "a"',
        "b after a",
    ),
    # Reserved words
    ("let ^stage = 1 return stage", "reserved word", "rename"),
    (f"stage ^verify {ONE} return 1", "reserved word", "rename"),
    ("let a = parallel ^task in [1] { return task } return 1", "reserved word", "rename"),
    # Verdicts
    (f"let a = {ask('^Verification')} return 1", "an agent cannot supply", "pass when"),
    (f"let a = {ask('^Claim[]')} return 1", "which Claim holds", "pass when"),
    ("stage a -> Verification { return ^{ passed: true } } return 1", "expected Verif", "only"),
    ("let f = { v: { passed: true } } stage a -> Proof { return ^f } return 1", "Proof", "field"),
    ('let v = verify { pass when true } require ^v else "No" return 1', "bool", ".passed"),
    # Agents
    ('return agent(^bott) { task "a" expect number }', 'no agent "bott"', '"bot"'),
    ('return agent(bot) { task ^"" expect number }', "task is blank", "quotes"),
    ("return " + ask("number", grants='write [^"../x"]'), "out of the workspace", "relative"),
    ("return " + ask("number", grants='write [^"/etc/x"]'), "out of the workspace", "relative"),
    ("return " + ask("number", grants="tools [^]"), "expected a string", "`none`"),
    ("return " + ask("number", grants="write none ^tools none"), "expected `expect`", "order"),
    # Syntax
    ("let a = 1^; return a", "`;` is not part", "remove"),
    ("let a = true ^&& true return 1", "`&&`", "`and`"),
    ("let a = ^'b' return 1", "`'`", "double quotes"),
    ("let a = ^“b” return 1", "U+201C LEFT DOUBLE", "straight"),
    ("^# note\nreturn 1", "`#`", "//"),
    ('let a = ^"b\nreturn 1', "does not end", "close it"),
    (r'let a = "C:^\docs" return 1', "not an escape", r"\\"),
    ('let a = "b^\tc" return 1', "control character", r"\t"),
    (r'let a = ^"\ud800" return 1', "surrogate", "whole character"),
    ("let ^größe = 1 return 1", "not ASCII", "A to Z"),
    ("return ^01", "not a number", "JSON"),
    ("return ^1e999", "too large", "as text"),
    ("return ^9007199254740993", "too large", "as text"),
    ("return len([1, ^])", "expected a value", "comma"),
    ("return input.list^[0]", "found `[`", "no indexing"),
    ("return if input.n ^= 1 { return 1 } else { return 2 }", "found `=`", "=="),
    ("return if true { return 1 } else ^if", "found `if`", "return if"),
    ("let a = if true { return 1 } ^return a", "expected `else`", "always gives"),
    (f"return 1 + ^{ask('number')}", "expected a value", "`let`"),
    ("stage a -> number { let b = 1 ^} return a", "found `}`", "`return`"),
    ("^retrun 1", "found `retrun`", '"return"'),
]
IN_THE_DECLARATIONS = [
    ("type ^In {}", "given twice", "only one"),
    ("type ^Verification { passed: bool }", "built in", "rename"),
    ("type A { b: text, ^b: text }", "given twice", "only one"),
    ("type ^A { a: A }", "none can exist", "A?"),
    ('use agent "other" as ^bot', "given twice", "only one"),
    ('use agent "other" as ^agent', "reserved word", "rename"),
    ("limits { ^second: 1 }", "no limit", '"seconds"'),
    ("limits { concurrency: ^0 }", "above 0", "leave it out"),
    ("limits { repairs: ^1.5 }", "whole number", "leave it out"),
    ("limits { repairs: 1 } limits { ^repairs: 2 }", "given twice", "only one"),
]
WHOLE_FILES = [
    ("^", "expected `workflow`", "start with"),
    ('^{"v": 2}', "expected `workflow`", "start with"),
    ("workflow w(a: ^text) -> text { pipeline { return a } }", "should be a record", "type Input"),
    ("workflow w(^if: A) -> bool { type A {} pipeline { return true } }", "reserved", "rename"),
    (program("return 1", fields="v: Verification?").replace("In)", "^In)"), "input cannot", "pass"),
    (program("return 1")[:-3] + "^", "the end of the file", "missing `}`"),
]
CASES = {
    **{b: (program(b, "number", FIELDS, TYPES), *rest) for b, *rest in IN_THE_PIPELINE},
    **{d: (program("return 1", declarations=d), *rest) for d, *rest in IN_THE_DECLARATIONS},
    **{case[0]: case for case in WHOLE_FILES},
}


@pytest.mark.parametrize(("marked", "message", "fix"), CASES.values(), ids=CASES)
def test_one_fault_gives_one_error_with_its_place_and_a_fix(marked, message, fix):
    before = marked.partition("^")[0].split("\n")
    (found,) = diagnostics_of(marked.replace("^", ""))
    assert (found.line, found.column) == (len(before), len(before[-1]) + 1)
    assert message in found.message
    assert fix in found.fix


@pytest.mark.parametrize(
    "lines",
    [
        ["let task = 1", "let a = 1 + true", "let b = a * 2", "return nope"],
        ["let a = * 2", "stage b -> { let c = 1 return c }", "let d = [1, 2]", "return d;"],
    ],
)
def test_several_errors_are_reported_at_once_and_none_follows_from_another(lines):
    assert [found.line for found in diagnostics_of(program("\n".join(lines)))] == [3, 4, 6]


def test_an_error_shows_the_line_and_survives_pickling():
    with pytest.raises(WorkflowError) as caught:
        compile_flow(program('\treturn len("漢字") + nope // \x1b[2J'), "my notes.flow")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert str(copy).splitlines() == [
        "[flow_invalid] my notes.flow has 1 error:",
        "",
        'my notes.flow:3:21: "nope" is not defined here',
        '  3 |  return len("漢字") + nope // \ufffd[2J',
        "    |                       ^",
        "    fix: declare it above this line, with `let` or `stage`",
    ]
    assert copy.to_json()["diagnostics"][0]["column"] == 21


def test_a_flood_of_errors_on_one_long_line_makes_a_short_message():
    with pytest.raises(FlowCompileError, match="more than 20 errors") as caught:
        compile_flow(program(f"return len([{'nope, ' * 5000}1])"))
    assert len(str(caught.value)) < 10_000
