"""Tests that need a real server or tool skip without it, except where everything must be present."""

import os

import pytest


def missing(reason):
    if os.environ.get("MODELCACHE_TEST_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)
