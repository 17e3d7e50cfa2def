"""The sandbox suite of langchain-tests, all of it."""

import os

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from commandrun import Client
from commandrun.deepagents import CommandRunSandbox


class TestSandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with Client().workspace(image=os.environ["TEST_IMAGE"], keep_runs=False) as workspace:
            yield CommandRunSandbox(workspace)
