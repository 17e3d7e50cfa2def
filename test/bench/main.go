// Command bench measures CommandRun beside its baselines, in one run, and fails when a
// target is missed or any output is wrong. `make bench` runs it inside the cluster's network.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// scenario is one measurement. It starts in an empty namespace.
type scenario struct {
	name    string
	samples int
	measure func(ctx context.Context, b *bench) ([]comparison, error)
}

var scenarios = slices.Concat(
	startScenarios, workspaceScenarios, drainScenarios, deadlineScenarios, interfaceScenarios, inputScenarios, transferScenarios,
	pipeScenarios, interactiveScenarios, pythonScenarios)

const scenarioTimeout = 20 * time.Minute

type options struct {
	selected *regexp.Regexp
	samples  int
	svg      string
}

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parseFlags())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() options {
	opts := options{selected: regexp.MustCompile("")}
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	flag.Func("run", "measure only the scenarios that match this `regexp`: "+strings.Join(names, ", "), func(pattern string) (err error) {
		opts.selected, err = regexp.Compile(pattern)
		return err
	})
	flag.IntVar(&opts.samples, "samples", 0, "rounds of every scenario, instead of each one's own number")
	flag.StringVar(&opts.svg, "svg", "", "also draw the comparisons that have a target into this `file`")
	flag.Parse()
	return opts
}

func run(ctx context.Context, opts options) (err error) {
	selected := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !opts.selected.MatchString(s.name) })
	if len(selected) == 0 {
		return fmt.Errorf("no scenario matches %q; -h lists them", opts.selected)
	}
	if err := preferOwnPlugin(); err != nil {
		return err
	}
	b, err := connect(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close(context.WithoutCancel(ctx))) }()

	results, err := measureAll(ctx, b, selected, opts.samples)
	err = errors.Join(err, writeTable(os.Stdout, results), missedTargets(results))
	if opts.svg != "" {
		err = errors.Join(err, writeChart(opts.svg, results))
	}
	return err
}

// measureAll goes on after a failed scenario, so that one fault does not cost the other figures.
func measureAll(ctx context.Context, b *bench, selected []scenario, samples int) ([]comparison, error) {
	var results []comparison
	var failures error
	for _, s := range selected {
		b.samples = s.samples
		if samples > 0 {
			b.samples = samples
		}
		log.Printf("measuring %s, %d rounds", s.name, b.samples)
		limited, cancel := context.WithTimeout(ctx, scenarioTimeout)
		measured, err := s.measure(limited, b)
		cancel()
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		results = append(results, measured...)
		if err := b.emptyNamespace(ctx); err != nil {
			return results, errors.Join(failures, err)
		}
	}
	return results, failures
}

// preferOwnPlugin makes kubectl find the plugin that was built beside this program.
func preferOwnPlugin() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return os.Setenv("PATH", filepath.Dir(self)+string(os.PathListSeparator)+os.Getenv("PATH"))
}
