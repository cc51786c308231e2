"""Journals that are damaged, newer or old."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agentrun_core import Host, SqliteStore
from agentrun_core.journal.recovery import Recovery
from support.documents import call, document
from support.ledger import Counted

SAMPLE = Path(__file__).with_name("format-1.json")
DOC = document(call("one"), call("two"))


@pytest.mark.parametrize(
    ("statement", "code", "words"),
    [
        ("UPDATE segments SET text = replace(text, 'true', 'false')", "journal_damaged", "changed"),
        ("UPDATE segments SET text = substr(text, 1, 150)", "journal_damaged", "cut short"),
        ("UPDATE segments SET text = '[]'", "journal_damaged", "run-00000000"),
        ("DELETE FROM segments WHERE key = 'run-00000001'", "journal_damaged", "1 is missing"),
        (
            "UPDATE segments SET text = replace(text, '\"format\":1', '\"format\":2')",
            "journal_newer",
            "format 2",
        ),
    ],
)
def test_a_changed_journal_is_refused_by_name(journal, resume, fails, statement, code, words):
    send = Counted()
    host = Host(tools={"one": send, "two": send})
    resume(DOC, host)
    with closing(sqlite3.connect(journal, isolation_level=None)) as database:
        database.execute(statement)
    message = str(fails(code, DOC, host))
    assert str(journal) in message and words in message
    assert send.count == 2


def test_a_file_that_is_no_journal_is_refused_and_left_alone(journal, fails):
    host = Host(tools={"one": Counted(), "two": Counted()})
    with closing(sqlite3.connect(journal)) as database:
        database.execute("CREATE TABLE customers (name)")
    for content in (journal.read_bytes(), b'{"v": 2}' * 100):
        journal.write_bytes(content)
        assert "not a journal" in str(fails("journal_damaged", DOC, host))
        assert journal.read_bytes() == content


def test_only_its_owner_can_read_a_journal_file(journal, resume):
    resume(DOC, Host(tools={"one": Counted(), "two": Counted()}))
    assert journal.stat().st_mode & 0o077 == 0


def test_the_sample_of_format_1_still_resumes(journal, resume, fails):
    """Never regenerate the sample: it stands for the journals that users already have."""
    sample, store = json.loads(SAMPLE.read_text()), SqliteStore(journal)
    for key, text in sample["segments"].items():
        store.insert(key, text)
    send, think = Counted({"sent": "now"}), Counted()
    attempt = (sample["document"], Host(agent=think, tools={"send": send}), sample["input"])
    assert fails("effect_outcome_unknown", *attempt).label == "second"
    Recovery(journal).reconcile("/root/steps/4", happened=True, result={"sent": "second"})
    assert resume(*attempt).output == {
        **sample["input"],
        "think": {"plan": "é"},
        "total": 3,
        "all": [{"sent": 1}, {"sent": 2}],
        "first": {"sent": "first"},
        "second": {"sent": "second"},
        "third": {"sent": "now"},
    }
    assert (think.count, send.calls) == (0, [{"what": "third"}])
