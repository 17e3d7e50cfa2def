// Makes each call of its input, which has one [tool, arguments] in each line, in a new MCP session of the official client.
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [url, mode] = process.argv.slice(2);
for await (const line of createInterface({ input: process.stdin })) {
  const [name, args] = JSON.parse(line);
  const transport = new StreamableHTTPClientTransport(new URL(url), { authProvider: { token: async () => process.env.TOKEN } });
  const client = new Client({ name: "e2e", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(transport);
  const result = await client.callTool({ name, arguments: args });
  const protocol = client.getNegotiatedProtocolVersion();
  await transport.terminateSession();
  await client.close();
  console.log(JSON.stringify({ protocol, ...(result.isError ? { failure: result.content[0].text } : result.structuredContent) }));
}
