"""Which answers a judge may give, and what they decode to."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun_core import ProviderError
from agentrun_core.execution.answers import checked_answers, decoded, sidecar_of

NOUL = {"type": "noul", "instructions": "?"}
CHOICE = {"type": "choice", "instructions": "?", "criteria": dict.fromkeys("abc")}
SCORE = {"type": "score", "instructions": "?", "criteria": ["low", "mid", "high"]}


def noul(p):
    return {"type": "noul", "noul": p}


def choice(*weights, **fields):
    probabilities = dict(zip("abc", weights, strict=False))
    return {"type": "choice", "choice": "a", "probabilities": probabilities, **fields}


def score(value, *weights, **fields):
    legend = {"0": "low", "1": "mid", "2": "high"}
    probabilities = {str(level): weight for level, weight in enumerate(weights)}
    answer = {"type": "score", "score": value, "legend": legend, "probabilities": probabilities}
    return answer | fields


def checked(question, answer):
    return checked_answers({"q": copy.deepcopy(answer)}, {"q": question})


def reason(answers, questions):
    with pytest.raises(ProviderError) as caught:
        checked_answers(copy.deepcopy(answers), questions)
    assert caught.value.code == "invalid_response"
    return caught.value.reason


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (None, "answers_shape"),
        ([noul(1)], "answers_shape"),
        ({}, "answer_keys"),
        ({"q": noul(1), "more": noul(1)}, "answer_keys"),
    ],
)
def test_the_answers_match_the_questions(answers, expected):
    assert reason(answers, {"q": NOUL}) == expected


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        (NOUL, 0.5, "answer_shape"),
        (NOUL, {"type": "refusal", "why": "no"}, "answer_shape"),
        (NOUL, choice(1, 0, 0), "answer_type"),
        (NOUL, {"noul": 1}, "answer_type"),
        *[(NOUL, noul(p), "noul_probability") for p in (True, "1", None, -0.01, 1.01)],
        (CHOICE, choice(2, confidence=2), "confidence"),
        (CHOICE, choice(1, 0, 0, confidence=True), "confidence"),
        (CHOICE, choice(1.1, 0, 0), "probabilities"),
        (CHOICE, choice(probabilities=[1, 0, 0]), "probabilities"),
        (CHOICE, choice(1, 0), "probability_keys"),
        (CHOICE, choice(0.33, 0.33, 0.32), "probability_mass"),
        (CHOICE, choice(0.333, 0.333, 0.332), "probability_mass"),
        (CHOICE, choice(0.33331, 0.33331, 0.33331), "probability_mass"),
        (CHOICE, choice(0.51, 0.51, 0), "probability_mass"),
        (CHOICE, choice(1, 0, 0, choice="z"), "choice_option"),
        (CHOICE, choice(1, 0, 0, choice=["a"]), "choice_option"),
        (SCORE, score(0, 1, 0, 0, legend={"0": "low"}), "score_legend"),
        (SCORE, score(1.6, 0, 0.5, 0.5), "score_consistency"),
        (SCORE, score(1.48, 0, 0.5, 0.5), "score_consistency"),
        (SCORE, score(2.0001, 0, 0, 1), "score_consistency"),
        (SCORE, score(2.000001, 0, 0, 1), "score_range"),
        (SCORE, score("2", 0, 0, 1), "score_range"),
    ],
)
def test_the_first_fault_is_the_reason(question, answer, expected):
    assert reason({"q": answer}, {"q": question}) == expected


@pytest.mark.parametrize(
    ("question", "answer", "value", "confidence"),
    [
        (NOUL, noul(0.5), True, 0),
        (NOUL, noul(0.4999), False, 0.0002),
        (NOUL, noul(0.515625), True, 0.0313),
        (CHOICE, choice(0.6, 0.2, 0.2), "a", 0.4),
        (CHOICE, choice(0.1, 0.8, 0.1), "a", 0),
        (CHOICE, choice(0.33, 0.33, 0.33, confidence=0.7), "a", 0.7),
        ({**CHOICE, "criteria": {"a": None}}, choice(1), "a", 1),
        (SCORE, score(1.5, 0, 0.5, 0.5), 2, 0.25),
        (SCORE, score(0.5, 0.5, 0.5, 0), 1, 0.25),
        (SCORE, score(1.49, 0, 0.5, 0.5), 1, 0.25),
    ],
)
def test_values_and_confidences(question, answer, value, confidence):
    answers = checked(question, answer)
    assert decoded(answers) == {"q": value}
    assert sidecar_of(answers)["confidence"] == {"q": confidence}
    assert answer.items() <= answers["q"].items()  # nothing is rescaled


@given(
    st.lists(st.integers(0, 10**6), min_size=3, max_size=3).filter(any),
    st.sampled_from([2, 3, 4, 17]),
)
def test_any_true_distribution_passes_however_it_was_rounded(counts, places):
    shares = [count / sum(counts) for count in counts]
    mean = min(2, sum(level * share for level, share in enumerate(shares)))
    rounded = [round(share, places) for share in shares]
    assert 0 <= checked(SCORE, score(round(mean, places), *rounded))["q"]["confidence"] <= 1
    assert 0 <= checked(CHOICE, choice(*rounded))["q"]["confidence"] <= 1


def test_the_weakest_answer_is_the_first_with_the_lowest_confidence():
    sidecar = sidecar_of({"a": noul(1), "b": noul(0.75), "c": noul(0.25)})
    assert (sidecar["weakest"], sidecar["min_confidence"]) == ("b", 0.5)
    assert sidecar_of({"a": {"type": "refusal"}})["confidence"] == {"a": 0}
    empty = {"answers": {}, "confidence": {}, "weakest": None, "min_confidence": None}
    assert sidecar_of({}) == empty
