package cli

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// format is the value of -o. Empty is each verb's own form.
type format string

const (
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) addFlag(command *cobra.Command, usage string) {
	addChoice(command, f, "output", "o", usage, formatJSON, formatYAML)
}

func (f format) print(out io.Writer, object runtime.Object) error {
	var printer printers.ResourcePrinter = &printers.JSONPrinter{}
	if f == formatYAML {
		printer = &printers.YAMLPrinter{}
	}
	return (&printers.OmitManagedFieldsPrinter{Delegate: printer}).PrintObj(object, out)
}

func printList[T any](out io.Writer, as format, items []T) error {
	encoded, err := json.MarshalIndent(items, "", "    ")
	encoded = append(encoded, '\n')
	if as == formatYAML {
		encoded, err = yaml.Marshal(items)
	}
	if err == nil {
		_, err = out.Write(encoded)
	}
	return err
}
