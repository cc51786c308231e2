import dataclasses
import enum
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID

import annotated_types
import pydantic as p
import pytest
from pydantic import BaseModel, Field, create_model
from pydantic.alias_generators import to_camel
from typing_extensions import TypeAliasType, TypedDict

from agentrun_core import Host, WorkflowInvalidError, WorkflowOutputInvalidError, run_workflow
from agentrun_core.authoring import Judge, choice, define_workflow, score, yes_no
from support import documents as d

T = TypeVar("T")


def echo(model):
    """A workflow whose output is its input."""
    gate = d.gate("never", d.is_true(""))
    return define_workflow(name="echo", input=model, output=model, steps=[gate])


def refusal(model):
    with pytest.raises(WorkflowInvalidError) as caught:
        define_workflow(name="t", schemas={"S": model}, output="S", steps=[d.agent("a", out="S")])
    (issue,) = caught.value.issues
    assert (issue.path, issue.code) == ("/schemas/S", "SCHEMA_INVALID")
    return issue.message


class Tree(BaseModel):
    """Not for the document."""

    name: str
    children: list["Tree"]
    owner: "Owner | None" = None


class Owner(BaseModel):
    favourite: Tree


class Size(enum.Enum):
    """Not for the document."""

    SMALL = "small"
    LARGE = "large"


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Page(BaseModel, Generic[T]):
    items: list[T]


@dataclasses.dataclass
class Point:
    x: int


class Span(TypedDict):
    start: int


class Camel(BaseModel, alias_generator=to_camel, use_enum_values=True, strict=True):
    shirt_size: Size
    made_on: date


Nested = TypeAliasType("Nested", "list[Nested] | int")


def test_models_that_contain_each_other_become_sibling_schemas():
    workflow = echo(Tree)
    tree, owner = {"$ref": "#/definitions/Tree"}, {"$ref": "#/definitions/Owner"}
    assert workflow.to_dict()["schemas"] == {
        "Tree": {
            "type": "object",
            "properties": {
                "name": {"type": "string"},
                "children": {"type": "array", "items": tree},
                "owner": {"anyOf": [owner, {"type": "null"}]},
            },
            "required": ["name", "children"],
        },
        "Owner": {"type": "object", "properties": {"favourite": tree}, "required": ["favourite"]},
    }
    leaf = Tree(name="leaf", children=[])
    value = Tree(name="root", children=[leaf], owner=Owner(favourite=leaf))
    assert run_workflow(workflow, value).output == value


def test_a_declared_id_is_used_wherever_its_model_occurs():
    schemas = {"Box": Page[Cat], "Pet": Cat, "Raw": {"$ref": "#/definitions/Pet"}}
    steps = [d.agent("a", out=Cat)]
    document = define_workflow(name="t", schemas=schemas, output="Raw", steps=steps).to_dict()
    assert list(document["schemas"]) == ["Box", "Pet", "Raw"]
    assert document["schemas"]["Box"]["properties"]["items"]["items"] == schemas["Raw"]
    assert document["root"]["steps"][0]["out"] == "Pet"


def test_a_generic_model_is_named_without_its_arguments():
    pair = create_model("Pair", cats=Page[Cat | None], dogs=Page[Annotated[Dog, object()]])
    assert list(echo(pair).to_dict()["schemas"]) == ["Pair", "Page", "Cat", "Page2", "Dog"]


def test_two_models_of_one_name_stay_apart():
    first, second = create_model("Item", x=int), create_model("Item", y=str)
    pair = create_model("Pair", a=first, b=second)
    workflow = echo(pair)
    assert list(workflow.to_dict()["schemas"]) == ["Pair", "Item", "Item2"]
    assert run_workflow(workflow, {"a": {"x": 1}, "b": {"y": "z"}}).output.b == second(y="z")


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Size, Size.LARGE),
        (Annotated[Cat | Dog, Field(discriminator="kind")], Dog(kind="dog")),
        (Page[Cat], Page[Cat](items=[Cat(kind="cat")])),
        (Point, Point(1)),
        (Span, {"start": 1}),
        (Camel, Camel(shirtSize=Size.SMALL, madeOn=date(2026, 1, 2))),
        (Nested, [1, [2]]),
        (p.JsonValue, {"a": [None]}),
        (tuple[int, str], (1, "a")),
        (Sequence[Cat], [Cat(kind="cat")]),
        (Mapping[str, float], {"a": 0.5}),
        (dict[Size, int], {Size.SMALL: 1}),
        (p.AwareDatetime, datetime(2026, 1, 2, tzinfo=UTC)),
        (UUID, UUID(int=7)),
        (Decimal, Decimal("0.10")),
        (p.HttpUrl, p.HttpUrl("https://example.com/a")),
        (Annotated[str, Field(pattern="^a", max_length=3)], "abc"),
        (Annotated[int | None, Field(ge=0)], 2**60),
        (Any, {"title": "x", "default": 1}),
    ],
)
def test_a_type_goes_through_a_run_and_leaves_no_trace(annotation, value):
    model = create_model("Holder", field=annotation)
    workflow = echo(model)
    assert run_workflow(workflow, model(field=value)).output == model(field=value)
    traces = r"\$defs|title|description|default|discriminator|python|test_models"
    assert not re.search(traces, workflow.to_json())


def test_the_pin_does_not_depend_on_which_equal_union_python_saw_first():
    seen_first = Literal["b", "a"] | None
    for annotation in (seen_first, Literal["a", "b"] | None):
        schema = echo(create_model("Holder", field=annotation)).to_dict()["schemas"]["Holder"]
        assert schema["properties"]["field"]["anyOf"][0]["enum"] == ["a", "b"]


def test_what_the_author_wrote_about_a_field_is_kept():
    class Book(BaseModel, title="A book", json_schema_extra={"description": "One book."}):
        title: Annotated[str, Field(title="Name", description="On the cover.")]
        default: bool

    schema = echo(Book).to_dict()["schemas"]["Book"]
    assert (schema["title"], schema["description"]) == ("A book", "One book.")
    assert schema["properties"] == {
        "title": {"type": "string", "title": "Name", "description": "On the cover."},
        "default": {"type": "boolean"},
    }


@pytest.mark.parametrize(
    ("field", "fault"),
    [
        ((int, 3), "has a default"),
        ((int, None), "has a default"),
        ((int | None, 3), "has a default"),
        ((list[int], Field(default_factory=list)), "has a default"),
        (Annotated[str, p.AfterValidator(str.lower)], "has a validator (str.lower)"),
        (list[Annotated[str, p.BeforeValidator(str)] | None], "has a validator"),
        (Annotated[p.HttpUrl, p.AfterValidator(str)], "has a validator"),
        (Annotated[p.HttpUrl, p.PlainSerializer(str)], "has a serializer"),
        (Annotated[Size, annotated_types.Predicate(bool)], "has a validator"),
        (Annotated[int, annotated_types.Predicate(bool)], "has a validator"),
        (Annotated[int, p.PlainSerializer(str)], "has a serializer (str)"),
        (Annotated[Sequence[int], p.PlainSerializer(str)], "has a serializer (str)"),
        (Annotated[str, p.StringConstraints(to_lower=True)], "changes text"),
        (Annotated[str, Field(pattern=re.compile("a", re.I))], "has a pattern with flags"),
        (Annotated[int, Field(serialization_alias="other")], "is read and written under"),
        (Annotated[int, Field(exclude=True)], "is excluded"),
        (Annotated[date, Field(gt=date(2020, 1, 1))], "bounds a date"),
        (p.NaiveDatetime, "restricts the time zone"),
        (p.SecretStr, "has a type that is not plain JSON"),
        (Callable[[], int], "has a type that is not plain JSON"),
        (set[str], "is a set"),
        (dict[int, str], "has keys that are not strings"),
    ],
)
def test_behaviour_of_a_field_is_refused_by_name_at_any_depth(field, fault):
    inner = create_model("Inner", culprit=field)
    assert f"Inner.culprit {fault}" in refusal(create_model("Outer", inners=list[inner]))


class Validated(BaseModel):
    count: int

    @p.field_validator("count")
    @classmethod
    def even(cls, value):
        return value


class Checked(BaseModel):
    @p.model_validator(mode="after")
    def agree(self):
        return self


class Serialized(BaseModel):
    count: int

    @p.field_serializer("count")
    def shown(self, value):
        return value


class Flattened(BaseModel):
    @p.model_serializer
    def flat(self):
        return {}


class Computed(BaseModel):
    @p.computed_field
    def total(self) -> int:
        return 1


class Prepared(BaseModel):
    def model_post_init(self, context):
        pass


class Built(BaseModel):
    def __init__(self):
        super().__init__()


class Stripped(BaseModel, str_strip_whitespace=True):
    text: str


@dataclasses.dataclass
class Defaulted:
    size: int = 1


class Unfinished(BaseModel):
    other: "Missing"  # noqa: F821


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (Validated, "Validated.count has a validator (Validated.even)"),
        (Checked, "S has a validator (Checked.agree)"),
        (Serialized, "Serialized.count has a serializer (Serialized.shown)"),
        (Flattened, "Flattened has a serializer (Flattened.flat)"),
        (Computed, "Computed.total is a computed field"),
        (Prepared, "Prepared has a post-init hook"),
        (Built, "Built has an __init__"),
        (Stripped, "Stripped changes text"),
        (Defaulted, "Defaulted.size has a default"),
        (Unfinished, "name 'Missing' is not defined"),
        (re.Match, "S has no JSON Schema"),
    ],
)
def test_behaviour_of_a_class_is_refused(model, fault):
    assert fault in refusal(model)


def test_models_nested_too_deeply_are_refused():
    model = Cat
    for level in range(300):
        model = create_model(f"Level{level}", inner=model, __config__={"defer_build": True})
    assert "nested too deeply" in refusal(model)


def test_an_output_that_python_cannot_hold_is_an_invalid_output_that_quotes_nothing():
    workflow = echo(create_model("Link", url=p.HttpUrl))
    with pytest.raises(WorkflowOutputInvalidError, match="url: URL scheme") as caught:
        run_workflow(workflow, {"url": "ftp://secret.example.com"})
    assert "secret" not in str(caught.value)


class Triage(BaseModel):
    urgent: Annotated[bool, yes_no("Is it urgent?", yes="Work has stopped.")]
    polite: bool = Field(description="Is it polite?")
    team: Annotated[Literal["sales", "billing"], choice("Whose is it?", {"billing": "Money."})]
    size: Annotated[Size, choice("How large?")]
    anger: Annotated[int, score("How angry?", ["Calm.", "Annoyed.", "Furious."])]


def judged(model):
    judge = Judge(label="triage", state={"text": "{text}"}, out=model, as_="triage")
    return define_workflow(name="t", output=(model, "triage"), steps=[judge])


def test_fields_become_questions_and_answers_become_the_model():
    asked = {}

    def judge(request):
        asked.update(request.questions)
        sure = {"confidence": 1}
        answers = {
            "urgent": {"type": "noul", "noul": 0.9},
            "polite": {"type": "noul", "noul": 0.1},
            "team": {"type": "choice", "choice": "sales", **sure}
            | {"probabilities": {"sales": 1, "billing": 0}},
            "size": {"type": "choice", "choice": "large", **sure}
            | {"probabilities": {"small": 0, "large": 1}},
            "anger": {"type": "score", "score": 2, "probabilities": {"0": 0, "1": 0, "2": 1}}
            | {"legend": {"0": "Calm.", "1": "Annoyed.", "2": "Furious."}, **sure},
        }
        return {"answers": answers}

    result = run_workflow(judged(Triage), {"text": "Help!"}, Host(judge=judge))
    assert result.output == Triage(urgent=True, polite=False, team="sales", size="large", anger=2)
    assert [(q["type"], q["instructions"], q.get("criteria")) for q in asked.values()] == [
        ("noul", "Is it urgent?", {"true": "Work has stopped."}),
        ("noul", "Is it polite?", None),
        ("choice", "Whose is it?", {"sales": None, "billing": "Money."}),
        ("choice", "How large?", {"small": None, "large": None}),
        ("score", "How angry?", ["Calm.", "Annoyed.", "Furious."]),
    ]


@pytest.mark.parametrize(
    ("field", "fault"),
    [
        (bool, "needs a description"),
        (Annotated[str, choice("Which?")], "needs an enum"),
        (Annotated[Literal["a", "b"], choice("Which?", {"c": "No."})], 'has criteria for "c"'),
        (Annotated[int, score("How much?", ["Only."])], "needs criteria: a list of 2 to 10"),
    ],
)
def test_a_field_that_is_no_question_is_refused_by_name(field, fault):
    with pytest.raises(WorkflowInvalidError, match=f'"culprit" {fault}'):
        judged(create_model("Asked", culprit=field))
