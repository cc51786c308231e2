"""One conversation with a model, in which the run decides what is sent and what counts."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Protocol

import pydantic_ai as ai
from opentelemetry.trace import NoOpTracer
from pydantic_ai import exceptions as faults
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, UserContent
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.settings import ModelSettings

from agentrun_adapters.failures import Attempts, Failure
from agentrun_adapters.models.schemas import OutputShape
from agentrun_adapters.models.sources import (
    COMPATIBLE,
    AnyAgent,
    ModelSource,
    OpenAICompatible,
    agent_from,
)
from agentrun_adapters.models.tools import offered
from agentrun_core.document.values import JsonObject
from agentrun_core.errors import ProviderError
from agentrun_core.host.requests import Review
from agentrun_core.host.tools import GrantedTool

OutputMode = Literal["auto", "tool", "native", "prompted"]

REFUSAL = "refusal"
_OUTPUT_TOOL = "final_result"
_SCHEMA_PROMPT = "Answer with one JSON object that fits this schema:\n{schema}"
_LEFT_TO_THE_RUN = 1_000_000


class Step(Protocol):
    """The run's side of the conversation. An `AgentRequest` is one."""

    @property
    def label(self) -> str: ...
    @property
    def schema(self) -> JsonObject: ...
    @property
    def tools(self) -> Mapping[str, GrantedTool]: ...

    def begin_turn(self) -> None: ...
    def report_usage(
        self,
        *,
        input_tokens: int | None,
        output_tokens: int | None,
        cost_usd: float | None,
        model: str | None,
        provider: str | None,
        traced: bool,
    ) -> None: ...
    async def review(self, candidate: Any) -> Review: ...
    def reject(self, problem: str) -> None: ...


@dataclass(frozen=True)
class ModelCaller:
    """What an agent and a judge on a model have in common."""

    model: ModelSource
    _: KW_ONLY
    settings: ModelSettings | None = None
    output: OutputMode = "auto"
    """How the schema reaches the model. By default it depends on the model and the schema."""
    timeout_s: float = 600
    """For one request."""
    deps: Any = None
    """For an `Agent` that takes them."""

    async def _converse(
        self,
        step: Step,
        source: ModelSource,
        instructions: str,
        prompt: Sequence[UserContent],
        settings: ModelSettings,
    ) -> Any:
        """The first candidate that the step accepts."""
        agent = await asyncio.to_thread(agent_from, source)  # it imports a provider's SDK
        shape, tools = OutputShape(step.schema), offered(step.tools, [_OUTPUT_TOOL])
        turns = _Turns(step, source, shape, {tool.name for tool in tools}, self.timeout_s)
        try:
            with agent.override(tools=tools, toolsets=[], native_tools=[]):
                result = await agent.run(
                    prompt[0] if len(prompt) == 1 and isinstance(prompt[0], str) else prompt,
                    instructions=instructions,
                    output_type=self._output_type(agent, shape, has_tools=bool(tools)),
                    model_settings=settings | {"max_retries": 0, "request_timeout": self.timeout_s},
                    usage_limits=ai.UsageLimits(request_limit=None),
                    retries=_LEFT_TO_THE_RUN,
                    capabilities=[turns],
                    deps=self.deps,
                    infer_name=False,
                )
        except (ai.AgentRunError, ai.UserError) as error:
            raise _failure(error).error() from error
        return shape.candidate_in(result.output)

    def _output_type(self, agent: AnyAgent, shape: OutputShape, *, has_tools: bool) -> Any:
        """Any object. StructuredDict refuses recursive schemas, so `_Turns` puts ours in."""
        anything, mode = ai.StructuredDict({"type": "object"}, "submission"), self.output
        compatible = isinstance(agent.model, Model) and agent.model.system == COMPATIBLE
        if mode == "auto" and compatible:
            mode = "auto" if has_tools else "native"
        elif mode == "auto" and shape.is_open:
            mode = "prompted"  # Anthropic's structured output would force such an object to be {}
        if mode == "native":
            # A server that constrains decoding does not show the model the schema's descriptions.
            return ai.NativeOutput(anything, template=_SCHEMA_PROMPT if compatible else None)
        if mode == "prompted":
            return ai.PromptedOutput(anything)
        return ai.ToolOutput(anything, name=_OUTPUT_TOOL) if mode == "tool" else anything


class _Turns(AbstractCapability[Any]):
    """Reports each turn to the step, which may end the conversation by raising."""

    def __init__(
        self, step: Step, source: ModelSource, shape: OutputShape, tools: set[str], seconds: float
    ) -> None:
        self._step = step
        self._price = source.price if isinstance(source, OpenAICompatible) else None
        self._shape = shape
        self._tools = tools
        self._seconds = seconds
        self._awaits_review = False

    async def prepare_tools(
        self, ctx: ai.RunContext[Any], tool_defs: list[ai.ToolDefinition]
    ) -> list[ai.ToolDefinition]:
        return [tool for tool in tool_defs if tool.name in self._tools]

    async def before_model_request(
        self, ctx: ai.RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self._awaits_review:  # pydantic-ai could not read the last reply, and says so itself
            self._step.reject("the reply was not a JSON object")
        self._step.begin_turn()
        self._attempts = Attempts(self._step.label, self._seconds)
        given, schema = request_context.model_request_parameters, self._shape.json
        parameters = replace(
            given,
            output_tools=[replace(t, parameters_json_schema=schema) for t in given.output_tools],
            output_object=given.output_object and replace(given.output_object, json_schema=schema),
        )
        return replace(request_context, model_request_parameters=parameters)

    async def on_model_request_error(
        self, ctx: ai.RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if not isinstance(error, ai.ModelAPIError):
            raise error
        await self._attempts.wait_or_raise(_failure(error), error)
        raise ai.RetryModelRequest

    async def after_model_request(
        self,
        ctx: ai.RunContext[Any],
        *,
        request_context: ModelRequestContext,
        response: ModelResponse,
    ) -> ModelResponse:
        self._report(response, traced=not isinstance(ctx.tracer, NoOpTracer))
        if response.finish_reason == "content_filter":
            why = (response.provider_details or {}).get("refusal") or "the model would not answer"
            raise ProviderError("invalid_response", str(why), reason=REFUSAL)
        called = {call.tool_name for call in response.tool_calls}
        if not called and not (response.text or "").strip():  # pydantic-ai would pay to ask again
            message = f"the model sent nothing (finish reason: {response.finish_reason})"
            raise ProviderError("invalid_response", message, reason="empty")
        for name in called - self._tools - {_OUTPUT_TOOL}:
            with suppress(KeyError):
                self._step.tools[name]  # the run records the attempt
        self._awaits_review = not called or _OUTPUT_TOOL in called
        return response

    async def after_tool_validate(
        self, ctx: ai.RunContext[Any], *, call: ai.ToolCallPart, tool_def: Any, args: Any
    ) -> Any:
        if not isinstance(args, dict):
            raise ai.ModelRetry("The arguments should be a JSON object.")
        return args

    async def after_output_validate(
        self, ctx: ai.RunContext[Any], *, output_context: Any, output: Any
    ) -> Any:
        self._awaits_review = False
        review = await self._step.review(self._shape.candidate_in(output))
        if not review.accepted:
            raise ai.ModelRetry(review.message)
        return output

    def _report(self, response: ModelResponse, *, traced: bool) -> None:
        usage, known = response.usage, not response.usage.unmeasured_requests
        cost = None if usage.cost is None else float(usage.cost)
        if self._price and known:
            cost = self._price.of(usage.input_tokens, usage.output_tokens)
        self._step.report_usage(
            input_tokens=usage.input_tokens if known else None,
            output_tokens=usage.output_tokens if known else None,
            cost_usd=cost,
            model=response.model_name,
            provider=response.provider_name,
            traced=traced,
        )


def _failure(error: Exception) -> Failure:
    message = str(error)
    if isinstance(error, ai.ModelHTTPError):
        return Failure.of_status(error.status_code, message, error.retry_after)
    if isinstance(error, ai.UserError):
        return Failure("configuration", message)
    if isinstance(error, faults.ModelConnectionError) and error.phase in ("pool", "connect"):
        timed_out = isinstance(error, faults.ModelTimeoutError)
        return Failure.never_connected(message, timed_out=timed_out)
    if isinstance(error, faults.ModelAuthenticationError):  # from here on, also without HTTP
        return Failure("auth", message)
    if isinstance(error, faults.ModelRateLimitError | faults.ModelQuotaExceededError):
        return Failure("rate_limited", message)
    if isinstance(error, faults.ModelRequestRejectedError):
        return Failure("invalid_request", message)
    lost = faults.ModelConnectionError | faults.ModelRequestTimeout
    if isinstance(error, lost | faults.ModelServerError | faults.ModelUnavailableError):
        return Failure("outcome_unknown", message)
    return Failure("invalid_response", message)
