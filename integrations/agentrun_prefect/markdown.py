"""Showing text that a model or a user wrote in Prefect's UI, which renders markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator

_FENCE = re.compile(r"(?P<indent> *)(?P<fence>`{3,}+(?!.*`)|~{3,})\s*(?P<language>\S*).*")
_LANGUAGE = re.compile(r"(?!.*mermaid)[\w+#-]{1,30}", re.IGNORECASE)
_ACTIVE = re.compile(
    r"""
      <(?=\S)                           # a tag
    | !(?=\[)                           # an image
    | \](?=[(:])(?!.\ ?(?:https?://|\#))  # a link that leads anywhere but to a web page
    | [`~](?=``|~~)                     # a fence, which could open a diagram
    """,
    re.VERBOSE,
)
_CODE_SPAN = re.compile(r"((?<!`)`[^`]+`(?!`))")
_JOINER = "\u2060"


def inert_markdown(text: str) -> str:
    """The same headings, lists, tables, code and web links; no images, HTML or diagrams."""
    lines = iter(re.split(r"\r\n|\r|\n", text.replace("\0", "\ufffd")))
    return "\n".join(
        _code_block(opening, lines) if (opening := _FENCE.fullmatch(line)) else _prose(line)
        for line in lines
    )


def plain_markdown(text: str) -> str:
    """One line that renders as exactly this text."""
    line = " ".join(text.encode("utf-8", "replace").decode().replace("\0", " ").split())
    return re.sub(r"[\\`*_\[\]<>!|~#&]", lambda mark: f"&#{ord(mark[0])};", line)


def _prose(line: str) -> str:
    """Code spans show entities as they are, so there an invisible joiner breaks the syntax.

    Either way is safe in both places, so it is harmless if a renderer sees other spans.
    """
    pieces = _CODE_SPAN.split(line)
    pieces[::2] = [_ACTIVE.sub(_entity, piece) for piece in pieces[::2]]
    pieces[1::2] = [_ACTIVE.sub(rf"\g<0>{_JOINER}", piece) for piece in pieces[1::2]]
    return "".join(pieces).replace("<`", "&lt;`")


def _entity(mark: re.Match[str]) -> str:
    return {"<": "&lt;", "!": "!\\", "]": "]\\"}.get(mark[0]) or f"&#{ord(mark[0])};"


def _code_block(opening: re.Match[str], lines: Iterator[str]) -> str:
    """Fenced again, at the margin and with a longer fence, so that no renderer ends it early."""
    body = []
    for line in lines:
        if (bare := line.strip()).startswith(opening["fence"]) and not bare.strip(bare[0]):
            break
        body.append(line.removeprefix(opening["indent"]))
    longest = max(map(len, re.findall("`+", "\n".join(body))), default=0)
    fence = "`" * max(3, longest + 1)
    language = opening["language"] if _LANGUAGE.fullmatch(opening["language"]) else ""
    return "\n".join([fence + language, *body, fence])
