"""Checking a judge's answers, and what they decode to."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from agentrun_core.document.questions import Questions
from agentrun_core.document.values import JsonObject, is_number
from agentrun_core.errors import ProviderError

_TOLERANCE = 1e-5
_REQUIREMENTS = {
    "answer_shape": "should be an object, and a refusal should have only its type",
    "answer_type": "should have the type of its question",
    "noul_probability": "needs `noul`, a number from 0 to 1",
    "confidence": "needs `confidence`, a number from 0 to 1",
    "probabilities": "needs `probabilities`, an object of numbers from 0 to 1",
    "probability_keys": "needs a probability for each option or level, and no others",
    "probability_mass": "has probabilities that do not add up to 1",
    "score_legend": "needs a `legend` from each level's index to its text",
    "score_consistency": "has a score that its probabilities cannot give",
    "choice_option": "has a choice that is not an option",
    "score_range": "has a score outside its levels",
}


def checked_answers(answers: Any, questions: Questions) -> JsonObject:
    """The answers, with any missing confidence filled in. Nothing is rescaled."""
    if type(answers) is not dict:
        raise _invalid("answers_shape", 'the reply needs "answers", an object')
    if answers.keys() != questions.keys():
        odd = sorted(answers.keys() ^ questions.keys())[:5]
        raise _invalid("answer_keys", f"the answers and the questions differ in {odd}")
    for name, question in questions.items():
        if reason := _fault(answers[name], question):
            raise _invalid(reason, f'the answer to "{name}" {_REQUIREMENTS[reason]}')
    return answers


def _invalid(reason: str, message: str) -> ProviderError:
    return ProviderError("invalid_response", message, reason=reason)


def _is_unit(value: Any) -> bool:
    return is_number(value) and 0 <= value <= 1


def _fault(answer: Any, question: JsonObject) -> str | None:
    if type(answer) is not dict or (answer.get("type") == "refusal" and len(answer) > 1):
        return "answer_shape"
    if answer.get("type") == "refusal":
        return None
    if answer.get("type") != question["type"]:
        return "answer_type"
    if question["type"] == "noul":
        return None if _is_unit(answer.get("noul")) else "noul_probability"
    if "confidence" in answer and not _is_unit(answer["confidence"]):
        return "confidence"
    criteria = question["criteria"]
    if question["type"] == "score":
        criteria = {str(level): text for level, text in enumerate(criteria)}
    if reason := _distribution_fault(answer.get("probabilities"), criteria):
        return reason
    check = _score_fault if question["type"] == "score" else _choice_fault
    return check(answer, criteria)


def _distribution_fault(probabilities: Any, options: JsonObject) -> str | None:
    if type(probabilities) is not dict or not all(map(_is_unit, probabilities.values())):
        return "probabilities"
    if probabilities.keys() != options.keys():
        return "probability_keys"
    lows, highs = zip(*_intervals(probabilities.values()), strict=True)
    if sum(lows) > 1 + _TOLERANCE or sum(highs) < 1 - _TOLERANCE:
        return "probability_mass"
    return None


def _choice_fault(answer: JsonObject, options: JsonObject) -> str | None:
    choice = answer.get("choice")
    if type(choice) is not str or choice not in options:
        return "choice_option"
    if "confidence" not in answer:
        chance = 1 / len(options)
        lead = answer["probabilities"][choice] - chance
        answer["confidence"] = _clamped(lead / (1 - chance)) if chance < 1 else 1
    return None


def _score_fault(answer: JsonObject, levels: JsonObject) -> str | None:
    if answer.get("legend") != levels:
        return "score_legend"
    score = answer.get("score", math.nan)
    if not is_number(score):
        return "score_range"
    weights = [answer["probabilities"][level] for level in levels]
    intervals = list(enumerate(_intervals(weights)))
    slack = _rounding(score) + _TOLERANCE
    if not _mean(intervals) - slack <= score <= _mean(intervals[::-1]) + slack:
        return "score_consistency"
    if not 0 <= score <= len(levels) - 1:
        return "score_range"
    if "confidence" not in answer:
        likeliest, middle = weights.index(max(weights)), (len(weights) - 1) / 2
        spread = sum(weight * abs(level - likeliest) for level, weight in enumerate(weights))
        widest = sum(abs(level - middle) for level in range(len(weights))) / len(weights)
        answer["confidence"] = _clamped(1 - spread / widest)
    return None


def _clamped(value: float) -> float:
    return min(1.0, max(0.0, value))


def _rounding(value: float) -> float:
    """How far off a number may be, if it looks rounded to two, three or four places."""
    return next((0.5 / 10**places for places in (2, 3, 4) if round(value, places) == value), 0.0)


def _intervals(probabilities: Iterable[float]) -> list[tuple[float, float]]:
    return [(_clamped(p - _rounding(p)), _clamped(p + _rounding(p))) for p in probabilities]


def _mean(levels: list[tuple[int, tuple[float, float]]]) -> float:
    """The expected level, when the probability left over goes to the levels that come first."""
    spare = max(0.0, 1 - sum(low for _, (low, _) in levels))
    mean = 0.0
    for level, (low, high) in levels:
        extra = min(spare, high - low)
        spare -= extra
        mean += level * (low + extra)
    return mean


def confidence_of(answer: JsonObject) -> float:
    if answer["type"] == "noul":
        return float(2 * abs(answer["noul"] - 0.5))
    return float(answer.get("confidence", 0))


def decoded(answers: JsonObject) -> JsonObject:
    return {name: _value(answer) for name, answer in answers.items()}


def _value(answer: JsonObject) -> Any:
    if answer["type"] == "noul":
        return answer["noul"] >= 0.5
    return answer["choice"] if answer["type"] == "choice" else math.floor(answer["score"] + 0.5)


def sidecar_of(answers: JsonObject, evidence: list[JsonObject] | None = None) -> JsonObject:
    confidence = {
        name: math.floor(confidence_of(answer) * 10_000 + 0.5) / 10_000  # halves round up
        for name, answer in answers.items()
    }
    weakest = min(confidence, key=confidence.__getitem__, default=None)
    return {
        "answers": answers,
        "confidence": confidence,
        "weakest": weakest,
        "min_confidence": None if weakest is None else confidence[weakest],
        **({"evidence": evidence} if evidence else {}),
    }


def probabilities_in(answers: JsonObject) -> dict[str, float]:
    """The probability of yes, of the choice that was made, or of the level that was scored."""
    return {
        name: answer["noul"]
        if answer["type"] == "noul"
        else answer["probabilities"][str(_value(answer))]
        for name, answer in answers.items()
        if answer["type"] != "refusal"
    }
