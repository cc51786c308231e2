"""Effects at the edge: one write comes last, with a deadline and no retry."""

from pydantic import BaseModel

from agentrun_core import Host, Tool, current_call, run_workflow
from agentrun_core.authoring import Agent, ToolCall, define_workflow


class Reply(BaseModel):
    text: str


class Receipt(BaseModel):
    message_id: str


def replying(deadline_s):
    return define_workflow(
        name="effects-at-the-edge",
        output=(Receipt, "receipt"),
        steps=[
            Agent(label="draft", instructions="Draft a reply.", tools=[], out=Reply, as_="reply"),
            ToolCall(
                label="send",
                tool="send",
                args={"text": "{reply.text}"},
                out=Receipt,
                as_="receipt",
                deadline_s=deadline_s,
            ),
        ],
    )


def scripted_model(request):
    return {"text": "Your order ships tomorrow."}


def send(text):
    # Give the key to the service, and you can later ask it whether the write arrived.
    return {"message_id": current_call().idempotency_key[:8]}


workflow = replying(deadline_s=30)
host = Host(agent=scripted_model, tools={"send": Tool(send, effect="write")})
INPUT = {"question": "Where is my order?"}

if __name__ == "__main__":
    print(run_workflow(workflow, INPUT, host).output)
