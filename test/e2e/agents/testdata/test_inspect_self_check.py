"""Inspect's own checks of a sandbox, all of them."""

import os

import pytest
import pytest_asyncio
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sandbox_env(tmp_path_factory):
    # The checks need a user whom permissions bind, and root for making other users.
    config = tmp_path_factory.mktemp("inspect") / "compose.yaml"
    config.write_text(f"services: {{default: {{image: '{os.environ['TEST_IMAGE']}', user: nobody, command: tail -f /dev/null}}}}")
    provider = registry_find_sandboxenv("commandrun")
    environments = await provider.sample_init("self_check", str(config), {})
    yield environments["default"]
    await provider.sample_cleanup("self_check", str(config), environments, False)
