"""What a host supports, and the feature table, for people and programs to read."""

from __future__ import annotations

import dataclasses

from agentrun_compat.profile import Profile
from agentrun_compat.releases import BOUNDS_LIFTED, EARLY_BOUNDS, LAST_PI, ROWS
from agentrun_compat.row import LATEST, Row
from agentrun_compat.targets import load_profile
from agentrun_compat.validity import TIGHTENINGS
from agentrun_compat.vocabulary import SECTIONS, Feature
from agentrun_core.document.values import JsonObject

_COLUMNS = (f"pi@beta.{LAST_PI}", "server", "bridge", "this")


def listing(profile: Profile) -> JsonObject:
    """By section, whether each name is known to be supported; and why not, under `gaps`."""
    result: JsonObject = {"target": profile.name}
    gaps = {}
    for section in SECTIONS:
        features = [Feature(section, name) for name in profile.names_in(section)]
        result[section] = {feature.name: profile.supports(feature) for feature in features}
        for feature in features:
            if (gap := profile.gap(feature)) and all(map(profile.supports, feature.parents())):
                gaps[str(feature)] = {"severity": gap.severity, "reason": gap.reason}
    return {
        **result,
        "gaps": gaps,
        "bounds": {name: dataclasses.asdict(bound) for name, bound in profile.bounds.items()},
        "caveats": [*filter(None, [profile.doubt]), *profile.caveats],
    }


def feature_tables() -> str:
    """The markdown tables of docs/host-features.md."""
    profiles = [load_profile(name) for name in _COLUMNS]
    hosts = [f"`{name}`" for name in _COLUMNS]

    def cells(row: Row) -> list[str]:
        return [row.title, _releases(row), row.severity, *(_cell(row, p) for p in profiles)]

    heads = ["Feature", "`dsl@beta.N`", "Without it", *hosts]
    syntax = [cells(row) for row in ROWS if row.title and row.section != "behaviours"]
    behaviours = [[f"`{row.names[0]}`", *cells(row)] for row in ROWS if row.section == "behaviours"]
    bounded = dict.fromkeys([*EARLY_BOUNDS, *(name for p in profiles for name in p.bounds)])
    bounds = [
        [f"`{name}`", str(EARLY_BOUNDS.get(name, ""))]
        + [f"{p.bounds[name].max:g}" if name in p.bounds else "" for p in profiles]
        for name in bounded
    ]
    rules = [[rule.title, str(rule.refused_from), rule.severity] for rule in TIGHTENINGS]
    return "\n".join(
        [
            _table("Kinds, fields and predicates", heads, syntax),
            _table("Behaviours", ["Name", *heads], behaviours),
            _table("Bounds", ["At most", f"Before `dsl@beta.{BOUNDS_LIFTED}`", *hosts], bounds),
            _table("Rules that came later", ["Document", "Refused from", "Earlier"], rules),
        ]
    )


def _releases(row: Row) -> str:
    if row.first is None:
        doubt = row.unconfirmed
        return f"none ({doubt[0]} to {doubt[-1]} unconfirmed)" if doubt else "none"
    return f"from {row.first}" if row.last == LATEST else f"{row.first} to {row.last}"


def _cell(row: Row, profile: Profile) -> str:
    features = [Feature(row.section, name) for name in row.names]
    features = [f for f in features if all(map(profile.supports, f.parents()))]
    gaps = {feature.name: gap.severity for feature in features if (gap := profile.gap(feature))}
    if not gaps:
        return "yes"
    if len(gaps) == len(features) and len(set(gaps.values())) == 1:
        return next(iter(gaps.values()))
    by_key = {name.rpartition(".")[2]: severity for name, severity in gaps.items()}
    return "yes, but " + ", ".join(f"`{key}` {severity}" for key, severity in by_key.items())


def _table(title: str, heads: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows)]
    return "\n".join([f"## {title}", "", *lines, ""])
