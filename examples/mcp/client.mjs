// Calls the MCP server with the official TypeScript SDK: npm install @modelcontextprotocol/sdk
//
//   node client.mjs                                       starts the server on stdio
//   TOKEN=... node client.mjs http://127.0.0.1:8080/mcp   uses one that listens
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const url = process.argv[2];
const transport = url
  ? new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } },
    })
  : new StdioClientTransport({
      command: "kubectl",
      args: ["cmdrun", "mcp", "--image", "busybox:1.35"],
      env: process.env,
    });

const client = new Client({ name: "example", version: "1.0.0" });
await client.connect(transport);

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args }, undefined, {
    onprogress: ({ message }) => console.error(message),
    resetTimeoutOnProgress: true,
  });
  if (result.isError) throw new Error(result.content[0].text);
  return result.structuredContent;
}

try {
  console.log((await client.listTools()).tools.map((tool) => tool.name).join(" "));
  await call("write_file", { path: "fruit.txt", content: "pear\napple\n" });
  console.log(await call("run_command", { script: "sleep 3; sort fruit.txt" }));
} finally {
  if (url) await transport.terminateSession();
  await client.close();
}
