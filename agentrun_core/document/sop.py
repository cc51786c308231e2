"""Sections of the host's standard operating procedure."""

from __future__ import annotations

import re

_ROLE = re.compile(r"ROLE\s*:", re.IGNORECASE)
_ROLE_END = re.compile(r"## (ROLE\s*:|APPENDIX)", re.IGNORECASE)
_SECTION_END = re.compile("## ")


def sop_headings(sop: str) -> list[str]:
    return [line[3:].rstrip() for line in sop.split("\n") if line.startswith("## ")]


def sop_section(sop: str, name: str) -> str | None:
    """The section under `## <name>`, heading included. A role's section keeps its subsections."""
    lines = sop.split("\n")
    heading = f"## {name}".rstrip()
    start = next((i for i, line in enumerate(lines) if line.rstrip() == heading), None)
    if start is None:
        return None
    ends = (_ROLE_END if _ROLE.match(name) else _SECTION_END).match
    end = next((i for i in range(start + 1, len(lines)) if ends(lines[i])), len(lines))
    return "\n".join(lines[start:end]).rstrip()
