package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

// Awkward inputs, through every interface.
var inputScenarios = []scenario{
	{"input-script", 10, inWorkspace(debian, largeScript().measure)},
	{"input-variables", 10, inWorkspace(debian, manyVariables().measure)},
	{"input-result", 10, inWorkspace(debian, longResult().measure)},
	{"input-files", 10, inWorkspace(debian, manyFiles().measure)},
	{"input-trickle", 5, inWorkspace(debian, trickle().measure)},
}

// input is a bash script with its variables, as NAME=VALUE, and its output.
type input struct {
	work, script, output string
	variables            []string
}

// largeScript fits into one argument, which is how kubectl exec has to pass it.
func largeScript() input {
	return input{work: "a 100 KB script", script: strings.Repeat("count=$((count + 1))\n", 5000) + "echo $count", output: "5000\n"}
}

func manyVariables() input {
	many := input{work: "1,000 variables", script: "env | grep -c ^SETTING_", output: "1000\n"}
	for i := range 1000 {
		many.variables = append(many.variables, fmt.Sprintf("SETTING_%d=%040d", i, i))
	}
	return many
}

func longResult() input {
	argv, output := seq(35_000)
	return input{work: "200 KB of results", script: strings.Join(argv, " "), output: output}
}

func manyFiles() input {
	const script = `set -e
directory=$(mktemp -d -p /workspace)
for name in {1..3000}; do echo $name >$directory/$name; done
cat $directory/* | sort -n
rm -r $directory`
	_, output := seq(3000)
	return input{work: "3,000 small files written and read", script: script, output: output}
}

func trickle() input {
	_, output := seq(20)
	return input{work: "20 lines over a second", script: "for line in {1..20}; do echo $line; sleep 0.05; done", output: output}
}

func (in input) measure(ctx context.Context, w *workspace) ([]comparison, error) {
	runs, err := client.New(w.config, w.namespace)
	if err != nil {
		return nil, err
	}
	defer runs.Close()
	session, err := w.connectMCP(ctx)
	if err != nil {
		return nil, err
	}
	defer session.Close()

	spec, flags := w.spec(nil), []string{"--shell", in.script}
	spec.Script, spec.Output.MaxBytes = in.script, new(int32(v1alpha1.MaxOutputBytes))
	for _, variable := range in.variables {
		name, value, _ := strings.Cut(variable, "=")
		spec.Env = append(spec.Env, v1alpha1.EnvVar{Name: name, Value: value})
		flags = append(flags, "--env", variable)
	}
	byHand := slices.Concat([]string{"env"}, in.variables, []string{"bash", "-c", in.script})
	return w.compare(ctx, in.work, reportOnly,
		timed(createWatchName, w.plain.prints(spec, in.output)),
		timed(clientName, clientPrints(runs, spec, in.output)),
		timed(mcpName, mcpPrints(session, spec, in.output)),
		timed(pluginRunName, w.pluginRun(nil, flags...).prints(in.output)),
		timed("kubectl apply, wait, get", w.manifestPrints(spec, in.output)),
		timed(kubectlExecName, w.kubectlExec(byHand).prints(in.output)))
}
