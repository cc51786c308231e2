"""The rows of the feature table for what hosts do differently with a document that they read."""

from __future__ import annotations

from typing import Final

from agentrun_compat.report import Severity
from agentrun_compat.row import Row


def _behaviour(
    first: int | None, name: str, title: str, severity: Severity, otherwise: str, fix: str
) -> Row:
    return Row(first, title, "behaviours", (name,), severity=severity, otherwise=otherwise, fix=fix)


BEHAVIOURS: Final = (
    _behaviour(
        1,
        "composed_recovery",
        "Recovery of composed children",
        "refused",
        "a run that has such a child cannot be recovered",
        "make the child a flat chain of steps, outside any map, loop, route or other child",
    ),
    _behaviour(
        1,
        "repeated_labels",
        "Two nodes with one label",
        "refused",
        "labels must be unique",
        "give the node a label of its own",
    ),
    _behaviour(
        1,
        "medium_thinking",
        "`thinking` defaults to medium",
        "note",
        "the default is low, not medium",
        'set "thinking" on the node',
    ),
    _behaviour(
        1,
        "any_tier",
        "Tiers need no set-up",
        "note",
        "it runs only if a model is configured for that tier",
        "configure a model for the tier, or remove tier",
    ),
    _behaviour(
        3,
        "array_index",
        "Predicate paths index arrays: `scores.0`",
        "differs",
        "a path into an array reads as absent, with no error",
        "copy the element to a key of its own in a code node, and test that key",
    ),
    _behaviour(
        5,
        "rounded_probabilities",
        "Probabilities rounded to two decimals",
        "note",
        "an answer is refused if its probabilities, rounded to two decimals, do not sum to 1",
        "use a judge that does not round",
    ),
    _behaviour(
        9,
        "rounded_scores",
        "Scores rounded to two decimals",
        "note",
        "an answer is refused if rounding to two decimals sets its score and probabilities apart",
        "use a judge that does not round",
    ),
    _behaviour(
        9,
        "sift_splitting",
        "A large sift is split into requests",
        "note",
        "it fails when items times questions is above the question limit (256 by default)",
        "keep the list short, or cut it into batches in a code node and map the sift over them",
    ),
    _behaviour(
        13,
        "decision_receipts",
        "A resume replays answers",
        "note",
        "a resumed run asks again, and may get another answer",
        "start the run afresh rather than resume it",
    ),
    _behaviour(
        23,
        "any_effect_result",
        "Any value that a call returns is its result",
        "note",
        'under recovery, a result in which that is "unknown" stops the run',
        "rename the property",
    ),
    _behaviour(
        28,
        "listed_null_words",
        'Null repair spares a listed `"None"`',
        "differs",
        "a submission of that string becomes null",
        "rename the option, or stop the property from admitting null",
    ),
    _behaviour(
        29,
        "finely_rounded_answers",
        "Answers rounded to three or four decimals",
        "note",
        "an answer can be refused for being rounded to three or four decimals",
        "use a judge that does not round",
    ),
    _behaviour(
        29,
        "decision_escalation",
        "A refused or lost decision escalates",
        "note",
        "a refused or lost decision fails the run or is asked again, and no map collects it",
        "have the caller treat a failed decision as one that needs review",
    ),
    _behaviour(
        32,
        "sanitised_evidence",
        "Evidence is sanitised",
        "note",
        "web evidence reaches state and later prompts as the provider gave it",
        'set "evidence": "off", or give each later step a state map that leaves it out',
    ),
    _behaviour(
        40,
        "long_jev_requests",
        "Oversized Jev requests are served",
        "note",
        "a request that is too large for Jev fails with HTTP 400",
        "keep the node's state small",
    ),
    _behaviour(
        42,
        "optional_placeholder",
        "The optional placeholder `{path?}`",
        "differs",
        "it is passed on as literal text",
        "give the path a default in a code node, and drop the question mark",
    ),
    _behaviour(
        None,
        "metadata.flow.write",
        "`metadata.flow.write` is enforced",
        "differs",
        "it is ignored, so the step may write whatever its tools can",
        "remove it, and give the step only tools that cannot write outside those paths",
    ),
    _behaviour(
        None,
        "metadata.flow.limits",
        "`metadata.flow.limits` is enforced",
        "differs",
        "it is ignored, so the run is not held to those limits",
        "remove it, and set the limits in the host",
    ),
    _behaviour(
        None,
        "metadata.flow.agent",
        "`metadata.flow.agent` chooses the agent",
        "differs",
        "it is ignored, so the host's default agent answers",
        "remove it, and choose the model with tier",
    ),
)
