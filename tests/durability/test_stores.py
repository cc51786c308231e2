"""The contract that every journal store keeps."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentrun_core import JournalStore, MemoryStore, SqliteStore


@pytest.fixture(params=["memory", "sqlite", "flow run"])
def connect(request, journal):
    """Opens the same store again, as another process would."""
    if request.param == "memory":
        store = MemoryStore()
        return lambda: store
    if request.param == "sqlite":
        return lambda: SqliteStore(journal)
    from agentrun_prefect.store import FlowRunStore

    api = request.getfixturevalue("api")
    run = api.post("/flow_runs/", flow_id=api.post("/flows/", name="stores")["id"])
    return lambda: FlowRunStore(run["id"])


def test_a_key_is_inserted_once_and_read_by_prefix(connect):
    store = connect()
    assert isinstance(store, JournalStore)
    assert store.read("") == {}
    assert store.insert("a-1", "first")
    assert not connect().insert("a-1", "second")
    assert store.insert("a-2", "next") and store.insert("ab-1", "other")
    assert connect().read("a-") == {"a-1": "first", "a-2": "next"}
    assert connect().read("b") == {}


def test_text_comes_back_exactly(connect):
    text = '{"a": "é\\u0000 %_ \U0001f600", "__class__": "decimal.Decimal"}\r\n ' + "x" * 2_000_000
    connect().insert("big", text)
    assert connect().read("big") == {"big": text}


def test_one_of_many_racing_inserts_wins(connect):
    stores = [connect() for _ in range(4)]
    with ThreadPoolExecutor(len(stores)) as pool:
        for key in ("a", "b", "c"):
            won = list(pool.map(lambda n, key=key: stores[n].insert(key, str(n)), range(4)))
            assert won.count(True) == 1
            assert connect().read(key) == {key: str(won.index(True))}


def test_a_read_is_complete_past_one_page(connect):
    store, texts = connect(), {f"log-{number:08}": str(number) for number in range(205)}
    for key, text in texts.items():
        store.insert(key, text)
    assert store.read("log-") == texts
