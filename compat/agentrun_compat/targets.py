"""The built-in hosts, and finding a profile by name or file."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Final

from agentrun_compat import releases
from agentrun_compat.description import ProfileError, described, read_description
from agentrun_compat.profile import Bound, Gap, Layer, Profile, Support
from agentrun_compat.releases import ROWS, release_name
from agentrun_compat.row import LATEST, Row
from agentrun_compat.vocabulary import OURS, SECTIONS, Section
from agentrun_core.document.files import FilePath, display_name, read_json
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.errors import WorkflowError

ProfileSource = Profile | FilePath | Mapping[str, Any]

RELEASES: Final = range(1, LATEST + 1)
BUILT_IN: Final = (
    "this",
    "server",
    "bridge",
    *(f"{family}@beta.{release}" for family in ("dsl", "pi") for release in reversed(RELEASES)),
)
"""Any `dsl@beta.N` may also end in `+`: that release, or some later one."""
BUILT_IN_SUMMARY: Final = (
    f"dsl@beta.1 to dsl@beta.{LATEST}, pi@beta.1 to pi@beta.{releases.LAST_PI}, "
    "server, bridge and this"
)

_HOSTS = Path(__file__).with_name("hosts")
_SUPPLIED_BY_EMBEDDER: Layer = {
    "tools": {"*": True},
    "agent_tools": {"*": True},
    "providers": {"*": True},
}
_NO_SUCH_FEATURE = Gap("refused", "no release has it")


class UnknownTargetError(WorkflowError):
    code = "target_unknown"


def load_profile(source: ProfileSource) -> Profile:
    """A built-in profile by its name, or a team's own from a JSON file or a mapping."""
    if isinstance(source, Profile):
        return source
    if isinstance(source, Mapping):
        return _from_description(dict(source), "(unnamed)")
    if isinstance(source, str):
        if profile := _built_in(source):
            return profile
        if not (source.endswith(".json") or os.sep in source or Path(source).is_file()):
            raise UnknownTargetError(f"the target {_not_built_in(source)}, or a profile file")
    return _from_description(read_json(source), display_name(source))


def _not_built_in(name: str) -> str:
    family = "pi" if name.lower().startswith("pi") else "dsl"
    number = re.search(r"(\d{1,9})\D*$", name)
    guess = name
    if number or name.lower() == family:
        last = releases.LAST_PI if family == "pi" else LATEST
        guess = f"{family}@beta.{max(1, min(int(number[1]), last)) if number else last}"
    hint = did_you_mean(guess, BUILT_IN)
    return f'"{name}" is not known{hint or "."} Choose from {BUILT_IN_SUMMARY}'


def _from_description(value: object, source: str, base: Profile | None = None) -> Profile:
    description = read_description(value, source)
    if description.extends is not None:
        base = _built_in(description.extends)
        if base is None:
            raise ProfileError(source, [f"extends {_not_built_in(description.extends)}"])
    base = dataclasses.replace(base, name=source) if base else Profile(name=source)
    return described(description, base)


@cache
def _built_in(name: str) -> Profile | None:
    if (name.removesuffix("+") if name.startswith("dsl@") else name) not in BUILT_IN:
        return None
    family, _, release = name.removesuffix("+").partition("@beta.")
    if family == "this":
        return _this()
    if family == "dsl":
        return _dsl(name, range(int(release), (LATEST if name.endswith("+") else int(release)) + 1))
    if family == "pi":
        return _pi(name, int(release))
    return _from_description(read_json(_HOSTS / f"{name}.json"), name)


def _this() -> Profile:
    layer: dict[Section, dict[str, Support]] = {section: {"*": False} for section in SECTIONS}
    layer["behaviours"] = {"*": True}
    for feature in OURS:
        layer[feature.section][feature.name] = True
    return Profile(name="this", layers=(_SUPPLIED_BY_EMBEDDER, layer))


def _dsl(name: str, span: range) -> Profile:
    """The reference interpreter, at one of these releases."""
    layer: dict[Section, dict[str, Support]] = {
        section: {"*": _NO_SUCH_FEATURE} for section in SECTIONS
    }
    for row in ROWS:
        layer[row.section] |= dict.fromkeys(row.names, _support_in(span, row))
    bounds = {}
    if span[0] < releases.BOUNDS_LIFTED:
        certain = span[-1] < releases.BOUNDS_LIFTED
        lifted = f"{release_name(releases.BOUNDS_LIFTED)} lifts the bound"
        bounds = {
            field: Bound(most, "refused" if certain else "unknown", lifted)
            for field, most in releases.EARLY_BOUNDS.items()
        }
    caveats = []
    if span[0] in releases.UNDOCUMENTED:
        caveats.append(f"The changelog skips beta.{span[0]}; it is taken to equal the one before.")
    return Profile(
        name=name,
        layers=(_SUPPLIED_BY_EMBEDDER, layer),
        bounds=bounds,
        caveats=tuple(caveats),
        newest_release=span[-1],
    )


def _support_in(span: range, row: Row) -> Support:
    answers = {row.support_at(release) for release in span}
    if answers == {True}:
        return True
    if row.first is None:
        reason = row.otherwise or "no release is known to have it"
    elif row.last < LATEST:
        reason = f"only {release_name(row.first)} to {release_name(row.last)} have it"
    elif row.otherwise:
        reason = f"before {release_name(row.first)}, {row.otherwise}"
    else:
        reason = f"it needs {release_name(row.first)}"
    if answers == {False}:
        return Gap(row.severity, reason)
    doubt = "this release is unconfirmed" if len(span) == 1 else "this host's release is not known"
    return Gap("note" if row.severity == "note" else "unknown", f"{reason}; {doubt}")


def _pi(name: str, release: int) -> Profile:
    """Pi's restrictions, over the interpreter of the same release."""
    base = load_profile(release_name(release))
    if release < releases.PI_THINKS_MEDIUM_FROM:
        base = _from_description({"behaviours": {"medium_thinking": False}}, name, base)
    if release > releases.LAST_PI:
        doubt = f"pi@beta.{releases.LAST_PI} is probably the last release of the Pi extension"
        base = dataclasses.replace(base, doubt=doubt)
    return _from_description(read_json(_HOSTS / "pi.json"), name, base)
