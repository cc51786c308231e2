"""Jev, TypeSafe's judge, through its SDK."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import typesafe_sdk as sdk
from httpx2 import ConnectError, ConnectTimeout, PoolTimeout, UnsupportedProtocol
from pydantic import BaseModel

from agentrun_adapters.failures import Attempts, Failure
from agentrun_adapters.pricing import Price
from agentrun_core.document.values import JsonObject, is_number
from agentrun_core.errors import ProviderError
from agentrun_core.host.host import Provider
from agentrun_core.host.requests import JudgeRequest

# At DEBUG the SDK logs whole bodies. That should take TYPESAFE_LOG_LEVEL, not a verbose root.
if (_sdk_logger := logging.getLogger("typesafe_sdk")).level == logging.NOTSET:
    _sdk_logger.setLevel(logging.WARNING)


class _Reply(BaseModel):
    """As it was sent. The SDK's own model drops refusals, and gives scores integer keys."""

    answers: Any = None
    model: Any = None
    usage: Any = None
    evidence: Any = None


@dataclass(frozen=True)
class Jev:
    """A judge. What is left unset comes from the SDK's TYPESAFE_* variables, at each request."""

    model: str | None = None
    _: KW_ONLY
    api_key: str | None = field(default=None, repr=False)
    base_url: str | None = None
    timeout_s: float = 120
    price: Price = field(default_factory=lambda: Price(input=0.042, output=0))
    """Jev reports no cost, so it is estimated."""
    long_context: bool = False
    images: bool = False
    """Like `long_context`, a feature that the service calls a danger zone."""

    def as_provider(self, models: Collection[str] | None = None) -> Provider:
        """For `Host(providers=...)`. Documents may name any model, unless `models` lists them."""
        return Provider(self, models=models, images=self.images, timeout_s=self.timeout_s)

    async def __call__(self, request: JudgeRequest) -> JsonObject:
        if request.images and not self.images:
            raise ProviderError("configuration", "the step has images: set Jev(images=True)")
        seconds = min(self.timeout_s, request.timeout_s or self.timeout_s)
        attempts = Attempts(request.label, seconds)
        questions: Any = request.questions
        assets = {token: sdk.Image(Path(file)) for token, file in request.images.items()}
        async with self._client(seconds, with_images=bool(assets)) as client:
            while True:
                try:
                    reply = await client.system_one(
                        request.state,
                        questions,
                        model=request.model,
                        assets=assets,
                        response_model=_Reply,
                    )
                except sdk.TypeSafeError as error:
                    await attempts.wait_or_raise(_failure(error), error)
                else:
                    return {**vars(reply), **self._cost(reply.usage)}

    def _client(self, seconds: float, *, with_images: bool) -> sdk.AsyncTypeSafeClient:
        """A client belongs to one event loop, and a host serves many."""
        zones = {"Long-Context": self.long_context, "Images": with_images}
        try:
            return sdk.AsyncTypeSafeClient(
                api_key=self.api_key,
                base_url=self.base_url,
                model=self.model,
                timeout=seconds,
                retry=sdk.RetryPolicy(max_retries=0),  # its default can pay twice
                headers={f"TypeSafe-Danger-Zone-{zone}": "true" for zone in zones if zones[zone]},
            )
        except sdk.TypeSafeError as error:
            raise ProviderError("configuration", str(error)) from None

    def _cost(self, usage: Any) -> JsonObject:
        if not isinstance(usage, dict) or not is_number(usage.get("input_tokens")):
            return {"cost_usd": None, "cost_basis": "unknown"}
        output = usage["output_tokens"] if is_number(usage.get("output_tokens")) else 0
        return {"cost_usd": self.price.of(usage["input_tokens"], output), "cost_basis": "estimate"}


def _failure(error: sdk.TypeSafeError) -> Failure:
    message, cause = str(error), error.__cause__
    if isinstance(error, sdk.TypeSafeAPIResponseValidationError):
        return Failure("invalid_response", message)
    if isinstance(error, sdk.TypeSafeAPIError):
        wait = error.retry_after_ms if isinstance(error, sdk.TypeSafeRateLimitError) else None
        return Failure.of_status(error.status, message, wait and wait / 1000)
    if not isinstance(error, sdk.TypeSafeAPIConnectionError):
        return Failure("invalid_request", message)
    if isinstance(cause, UnsupportedProtocol):
        return Failure("configuration", message)
    if isinstance(cause, ConnectError | ConnectTimeout | PoolTimeout):
        return Failure.never_connected(message, timed_out=not isinstance(cause, ConnectError))
    return Failure("outcome_unknown", message)
