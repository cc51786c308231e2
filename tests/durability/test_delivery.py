"""Delivering the root's artifact, once."""

import hashlib
import re
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentrun_core import Host, WorkflowError, current_call, load_workflow
from agentrun_prefect.delivery import artifact_key
from agentrun_prefect.markdown import inert_markdown, plain_markdown
from support.crashing import REPORT
from support.documents import document, node, report
from support.ledger import Counted

FILE = document(
    node(
        "call", "make", via="shell", command="make", produces=["a b.csv"], as_="sh", deadline_s=30
    ),
    node("artifact", "The table", type="csv", path="a b.csv"),
)


def writer(markdown=REPORT):
    return Counted({"report_markdown": markdown})


def shell_that(act):
    def shell(_request):
        act(current_call().workspace / "a b.csv")
        return {"code": 0, "stdout": "", "stderr": ""}

    return shell


def delivered(result):
    return Path(url2pathname(urlparse(result.receipt["url"]).path))


class Storage:
    def __init__(self, *outcomes):
        self.calls = Counted(*outcomes)

    def put(self, name, source):
        return self.calls(name=name, text=source.read_text())


def test_a_report_goes_to_a_folder(resume, tmp_path):
    result = resume(document(report()), Host(agent=writer(), storage=tmp_path / "out"))
    assert delivered(result).read_text() == REPORT
    assert delivered(result).is_relative_to(tmp_path / "out")


def test_a_failed_delivery_fails_the_run_and_a_good_one_is_not_repeated(resume, fails):
    storage, agent = Storage(OSError("bucket gone"), "store://report"), writer()
    doc, host = document(report()), Host(agent=agent, storage=storage)
    assert "bucket gone" in str(fails("delivery_failed", doc, host))
    assert [resume(doc, host).receipt["url"] for _ in range(2)] == ["store://report"] * 2
    assert (agent.count, storage.calls.count) == (1, 2)


def test_nothing_is_delivered_unless_the_output_fits(fails):
    storage = Storage()
    doc = document(
        report(), schemas={"Short": {"type": "object", "maxProperties": 0}}, output="Short"
    )
    fails("output_invalid", doc, Host(agent=writer(), storage=storage))
    assert storage.calls.count == 0


def test_a_file_is_copied_with_its_size_and_hash(run, tmp_path):
    host = Host(shell=shell_that(lambda file: file.write_bytes(b"a,b\n")), storage=tmp_path)
    result = run(load_workflow(FILE), {}, host)
    assert delivered(result).read_bytes() == b"a,b\n"
    assert result.receipt["size"] == 4
    assert result.receipt["sha256"] == hashlib.sha256(b"a,b\n").hexdigest()


@pytest.mark.parametrize("kind", ["missing", "folder", "link"])
def test_a_file_must_be_a_file_inside_the_workspace(resume, tmp_path, kind):
    (outside := tmp_path / "outside").write_text("not for delivery")
    acts = {"missing": str, "folder": Path.mkdir, "link": lambda file: file.symlink_to(outside)}
    storage = Storage()
    with pytest.raises(WorkflowError, match="a b") as caught:
        resume(FILE, Host(shell=shell_that(acts[kind]), storage=storage))
    assert (caught.value.code, storage.calls.count) == ("delivery_failed", 0)


def artifacts_of(api, result):
    key = result.receipt["artifact_key"]
    return [artifact for artifact in api.artifacts(result.flow_run_id) if artifact["key"] == key]


def test_a_file_goes_to_a_storage_block_and_is_linked(api, tmp_path):
    from prefect.filesystems import LocalFileSystem

    from agentrun_prefect import run_as_flow

    storage = LocalFileSystem(basepath=str(tmp_path))
    host = Host(shell=shell_that(lambda file: file.write_bytes(b"a,b\n")), storage=storage)
    result = run_as_flow(load_workflow(FILE), {}, host)
    assert delivered(result).read_bytes() == b"a,b\n" and delivered(result).is_relative_to(tmp_path)
    (artifact,) = artifacts_of(api, result)
    assert f"({result.receipt['url']})" in artifact["data"]
    assert result.receipt["sha256"] in artifact["data"]


def test_a_report_is_one_inert_artifact_though_its_receipt_was_lost(api):
    from prefect import flow

    from agentrun_core import MemoryStore
    from agentrun_prefect import run_in_flow

    class LosesTheReceipt(MemoryStore):
        lost = False

        def insert(self, key, text):
            if "#receipt" in text and not self.lost:
                self.lost = True
                raise OSError("disk full")
            return super().insert(key, text)

    store, host = LosesTheReceipt(), Host(agent=writer(f"{REPORT} ![](https://example.com/x)"))
    workflow = load_workflow(document(report("Bericht: März / 报告")))
    result = flow(lambda: run_in_flow(workflow, {}, host, journal=store), name="lost", retries=1)()
    (artifact,) = artifacts_of(api, result)
    assert store.lost and artifact["id"] == result.receipt["artifact_id"]
    assert artifact["data"].startswith(REPORT) and "<img" not in rendered(artifact["data"])


def test_any_label_gives_a_valid_and_distinct_key():
    labels = [("a b",), ("a-b",), ("A B",), ("a", "b"), ("",), ("报告",), ("\ud800",), ("x" * 999,)]
    keys = {artifact_key(*parts) for parts in labels}
    assert len(keys) == len(labels)
    assert all(re.fullmatch("[a-z0-9-]{1,80}", key) for key in keys)


RENDERER = MarkdownIt("commonmark").enable("table")
RENDERER.validateLink = lambda _url: True
rendered = RENDERER.render

PIECES = [
    *("![a](https://e.com/i)", "![a]", "[a]: https://e.com", "[a]:", "javascript:x", "<img src=x>"),
    *(
        "<script>",
        "<https://e.com>",
        "[a](javascript:x)",
        "[a](",
        "(",
        ")",
        "[",
        "]",
        "!",
        "<",
        "\\",
    ),
    *(
        "`",
        "``",
        "```",
        "~~~",
        "mermaid",
        "```mermaid",
        "\n",
        "\n",
        "\n\n",
        "\r",
        " ",
        "    ",
        "\t",
    ),
    *("> ", "- ", "1. ", "|", "|a|\n|-|\n", "img>", "&#33;", "\u2028", "\f"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


@settings(max_examples=1500)
@given(TEXTS)
def test_model_text_cannot_load_an_image_or_run_markup(text):
    blocks = RENDERER.parse(inert_markdown(text))
    for token in [*blocks, *(child for block in blocks for child in block.children or ())]:
        assert token.type not in ("image", "html_block", "html_inline")
        assert "mermaid" not in token.info
        if token.type == "link_open":
            assert token.attrs["href"].startswith(("https://", "#"))


def test_ordinary_formatting_survives():
    text = (
        "# Title\n\n- **a** < b, [source](https://e.com/a?b=c), `x[0]`\n\n|a|b|\n|-|-|\n|1|2|\n\n"
        "```html\n<img src=x> ![a](b)\n```\n"
    )
    assert rendered(inert_markdown(text)) == rendered(text)


@given(TEXTS)
def test_plain_text_renders_as_itself(text):
    (inline,) = RENDERER.parseInline(plain_markdown(text))
    assert {child.type for child in inline.children} <= {"text"}
    assert "".join(child.content for child in inline.children) == " ".join(text.split())
