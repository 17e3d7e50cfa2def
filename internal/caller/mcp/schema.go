package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// schemaOf gives each value a single type. Gemini rejects the list, with null in it, that a slice or a pointer gets.
func schemaOf[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err)
	}
	narrow(schema)
	return schema
}

func narrow(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	if types := slices.DeleteFunc(schema.Types, func(name string) bool { return name == "null" }); len(types) == 1 {
		schema.Type, schema.Types = types[0], nil
	}
	narrow(schema.Items)
	for _, property := range schema.Properties {
		narrow(property)
	}
}

// dropNulls is for the models that give null for each argument that they do not want.
func dropNulls(next sdk.MethodHandler) sdk.MethodHandler {
	null := []byte("null")
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		var arguments map[string]json.RawMessage
		if call, ok := request.(*sdk.CallToolRequest); ok && call.Params != nil &&
			bytes.Contains(call.Params.Arguments, null) && json.Unmarshal(call.Params.Arguments, &arguments) == nil {
			maps.DeleteFunc(arguments, func(_ string, value json.RawMessage) bool { return bytes.Equal(value, null) })
			call.Params.Arguments, _ = json.Marshal(arguments) // What was decoded encodes.
		}
		return next(ctx, method, request)
	}
}
