import pytest

from agentrun_flowlang import bounds
from support.flows import ask, diagnostics_of, program, run_source

LEVELS = bounds.MAX_NESTING - 2  # the workflow and its pipeline take two


def nested(opening, core, closing, levels=LEVELS):
    return opening * levels + core + closing * levels


def lets(value, count):
    return "let a0 = 1 " + " ".join(f"let a{i + 1} = {value % {'i': i}}" for i in range(count))


WITHIN = {
    "ifs": nested("return if true { ", "return 1", " } else { return 0 }"),
    "stages": nested("stage a -> number { ", "return 1", " } return a"),
    "maps": nested("let a = parallel x in [1] { ", "return x", " } return len(a)"),
    "retries": nested("let a = retry 2 { ", "return 1", " } until previous != null return a", 5),
    "inferred retries": nested(
        "let a = retry 1 { ", "return 1", " } until previous == null return a"
    ),
    "operators": "let a = "
    + nested("true or true and 1 < 1 + 1 * -len([", "1", "])", 11)
    + " return 1",
    "brackets": "let a = " + nested("false or true and true == not (", "true", ")") + " return 1",
    "a long sum": "return 1" + " + 1 - 1" * 3000,
    "a long condition": "let a = true" + " and 1 == 1 == true" * 2000 + " return 1",
    "many signs": "return " + "-" * 6000 + "1",
    "many names": lets("a%(i)d", 3000) + " return a3000",
}
PAST = {
    "size": program("return 1") + "//" + "x" * bounds.MAX_CHARACTERS,
    "nesting": program("return " + nested("(", "1", ")", LEVELS + 1)),
    "open brackets": program("return " + "[" * 500_000),
    "name": program(f"let {'a' * 101} = 1 return 1"),
    "types": program("return 1", declarations=" ".join(f"type T{i} {{}}" for i in range(256))),
    "list levels": program("return []", returns="text" + "[]" * 5000),
    "inferred depth": program(lets("[a%(i)d]", 2000) + " return 1"),
    "inferred size": program(lets("{ l: a%(i)d, r: a%(i)d }", 100) + " return 1"),
    "repeated schemas": program(
        " ".join(f"stage s{i} -> In {{ return input }}" for i in range(2000)) + " return 1",
        fields=" ".join(f"f{i}: text" for i in range(2000)),
    ),
    "document values": program(
        " ".join(f"let a{i} = {ask('text')}" for i in range(8000)) + " return 1"
    ),
}


@pytest.mark.parametrize("body", WITHIN.values(), ids=WITHIN)
def test_a_program_at_the_limits_runs(body):
    assert run_source(program(body)).output == 1


@pytest.mark.parametrize("source", PAST.values(), ids=PAST)
def test_a_program_past_a_limit_is_refused_by_name(source):
    assert "limit" in diagnostics_of(source)[0].message
