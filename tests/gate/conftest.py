from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from support.gate import GateProcess


@pytest.fixture
def start_gate(project):
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(GateProcess(project, *args, **options))


@pytest.fixture
def gate(start_gate):
    return start_gate()


@pytest.fixture
def clients():
    pool = ThreadPoolExecutor(200)
    yield pool
    pool.shutdown(wait=False, cancel_futures=True)
