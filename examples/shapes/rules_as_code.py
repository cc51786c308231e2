"""Domain rules as code: the rule always runs, and no model is asked what it can decide."""

from agentrun_core import Host, run_workflow
from agentrun_core.authoring import Branch, Code, ValueRoute, define_workflow


def refunds(automatic_up_to):
    rule = f"s => s.amount <= {automatic_up_to} && s.days <= 30 ? 'automatic' : 'manual'"
    return define_workflow(
        name="rules-as-code",
        schemas={"Outcome": {"enum": ["refunded", "queued"]}},
        output=("Outcome", "outcome"),
        steps=[
            Code(label="apply-policy", code=rule, as_="handling"),
            ValueRoute(
                label="handle",
                value_path="handling",
                branches={
                    "automatic": Branch(
                        body=Code(label="refund", code="s => 'refunded'", as_="outcome")
                    ),
                    "manual": Branch(body=Code(label="queue", code="s => 'queued'", as_="outcome")),
                },
            ),
        ],
    )


workflow = refunds(automatic_up_to=100)
host = Host()
INPUT = {"amount": 80, "days": 12}

if __name__ == "__main__":
    print(run_workflow(workflow, INPUT, host).output)
