import os

import pytest

from agentrun_adapters import OpenAICompatible
from support.providers import ProviderServer


@pytest.fixture
def server():
    with ProviderServer() as server:
        yield server


@pytest.fixture(autouse=True)
def no_real_provider(server, monkeypatch):
    """No developer's key is in reach, and the SDKs' default addresses are the loopback server."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "TYPESAFE_", "ANTHROPIC_", "AGENTRUN_MODEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("TYPESAFE_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def model(server):
    return OpenAICompatible("local", base_url=f"{server.url}/v1")
