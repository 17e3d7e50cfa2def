"""Makes each call of its input, which has one [tool, arguments] in each line, in a new MCP session of the official client."""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def call(url, mode, tool, arguments):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ['TOKEN']}"}, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        result = await client.call_tool(tool, arguments)
        return {"protocol": client.protocol_version, **({"failure": result.content[0].text} if result.is_error else result.structured_content)}


for line in sys.stdin:
    print(json.dumps(asyncio.run(call(*sys.argv[1:], *json.loads(line)))), flush=True)
