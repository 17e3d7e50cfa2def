# A kagent agent with a shell. It needs the chart's MCP server, with mcp.namespace=agents and mcp.allowPlaintext=true,
# and a token of the service account in examples/role.yaml:
#
#   kubectl create secret generic -n kagent commandrun-mcp \
#     --from-literal=header="Bearer $(kubectl create token -n agents agent-platform --duration 720h)"
apiVersion: kagent.dev/v1alpha2
kind: RemoteMCPServer
metadata: {name: commandrun, namespace: kagent}
spec:
  description: A shell and files in a sandbox
  protocol: STREAMABLE_HTTP
  url: http://commandrun-mcp.commandrun-system:8080/mcp
  # Longer than the server's --max-wait.
  timeout: 60s
  headersFrom:
    - name: Authorization
      valueFrom: {type: Secret, name: commandrun-mcp, key: header}
---
apiVersion: kagent.dev/v1alpha2
kind: Agent
metadata: {name: coder, namespace: kagent}
spec:
  type: Declarative
  description: Writes and runs code in a sandbox
  declarative:
    modelConfig: default-model-config
    systemMessage: Each tool result names a workspace. Give it to all later calls, so that you keep your files.
    tools:
      - type: McpServer
        mcpServer:
          apiGroup: kagent.dev
          kind: RemoteMCPServer
          name: commandrun
          toolNames: [run_command, read_output, send_input, cancel_command, read_file, write_file, edit_file, list_files]
