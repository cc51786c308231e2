import pytest

from support.collector import Collector, Memory


@pytest.fixture
def memory():
    return Memory()


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector
