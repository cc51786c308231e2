"""A JavaScript feature either behaves as in Node, or fails by name."""

import json
import logging
import re
from pathlib import Path

import pytest

from agentrun_core import WorkflowCodeError

# Expressions, each with the value that Node 20.20 gave for it.
NODE_RESULTS = json.loads(Path(__file__).with_name("node_results.json").read_text("utf-8"))


@pytest.mark.parametrize(("expression", "value"), NODE_RESULTS, ids=range(len(NODE_RESULTS)))
def test_it_gives_what_node_gives(js, expression, value):
    assert js(f"s => {expression}") == value


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("new URL('https://example.com')", "URL is not available"),
        ("typeof TextDecoder", "TextDecoder is not available"),
        ("crypto.randomUUID()", "crypto is not available"),
        ("performance.now()", "performance is not available"),
        ("(0, eval)('Date').now()", "Date is not available"),
        ("new Intl.NumberFormat()", "Intl.NumberFormat is not available"),
        ("console.table([])", "console.table is not available"),
        ("'a'.localeCompare('b', 'sv')", 'localeCompare does not have the locale "sv"'),
        ("'a'.localeCompare('b', 'de-u-co-phonebk')", 'the locale "de-u-co-phonebk"'),
        ("'a'.localeCompare('b', 'en', {usage: 'search'})", "the option usage: search"),
        ("'李'.localeCompare('王')", "localeCompare does not know the order of U+738B"),
        ("'a'.localeCompare('aก')", "the order of U+0E01"),
        ("(1).toLocaleString('de-DE')", 'toLocaleString does not have the locale "de-DE"'),
        ("(1).toLocaleString('en', {notation: 'compact'})", "the option notation: compact"),
        ("'I'.toLocaleLowerCase('tr')", 'toLocaleLowerCase does not have the locale "tr"'),
    ],
)
def test_what_is_missing_fails_by_name_even_if_it_is_caught(js, expression, name):
    with pytest.raises(WorkflowCodeError, match=re.escape(name)):
        js(f"s => {{ try {{ return {expression} }} catch {{ return 'a wrong answer' }} }}")


def test_the_names_that_the_language_hides_are_undefined_and_named_when_used(js):
    assert js("s => [typeof Date, typeof process, typeof Promise]") == ["undefined"] * 3
    for source in ("s => Date.now()", "s => new Date()"):
        with pytest.raises(WorkflowCodeError, match="the sandbox has no Date"):
            js(source)


def test_a_missing_globals_name_is_free_for_other_uses(js):
    assert js("s => { const URL = s.Request; return {URL} }", {"Request": 1}) == {"URL": 1}


def test_the_whole_state_can_be_cloned(js):
    source = "s => { const copy = structuredClone(s); copy.list.push(2); return [copy, s.list] }"
    assert js(source, {"list": [1]}) == [{"list": [1, 2]}, [1]]


def test_the_console_writes_to_a_logger(js, caplog):
    with caplog.at_level(logging.DEBUG, "agentrun.console"):
        assert js("s => { console.log('n is', s.n, {a: [1]}); return s.n }", {"n": 2}) == 2
    assert """'n is 2 {"a":[1]}'""" in caplog.messages


def test_thousands_of_names_sort_within_the_default_caps(js):
    names = [f"{'aBcD'[n % 4]}{n * 7919 % 3000:04}" for n in range(3000)]
    ordered = js("s => s.names.sort((a, b) => a.localeCompare(b))", {"names": names})
    assert ordered == sorted(names, key=str.lower)
