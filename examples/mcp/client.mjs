// Calls the MCP server with the official TypeScript client: npm install @modelcontextprotocol/client
//
//   node client.mjs                                       starts the server on stdio
//   TOKEN=... node client.mjs http://127.0.0.1:8080/mcp   uses one that listens
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const url = process.argv[2];
const transport = url
  ? new StreamableHTTPClientTransport(new URL(url), { authProvider: { token: async () => process.env.TOKEN } })
  : new StdioClientTransport({ command: "kubectl", args: ["cmdrun", "mcp", "--image", "busybox:1.35"], env: process.env });

const client = new Client({ name: "example", version: "1.0.0" });
await client.connect(transport);

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args }, { onprogress: ({ message }) => console.error(message) });
  if (result.isError) throw new Error(result.content[0].text);
  return result.structuredContent;
}

try {
  console.log((await client.listTools()).tools.map((tool) => tool.name).join(" "));
  // With the handle, any later session finds the same files.
  const { workspace } = await call("write_file", { path: "fruit.txt", content: "pear\napple\n" });
  process.stdout.write((await call("run_command", { workspace, script: "sort fruit.txt" })).stdout);
} finally {
  await client.close();
}
