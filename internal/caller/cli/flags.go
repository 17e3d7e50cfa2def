package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// seconds is a flag that takes 90 or 1m30s.
type seconds struct {
	value int32
	given bool
}

func (s *seconds) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || duration%time.Second != 0 {
		return errors.New("use whole seconds, such as 90, 90s or 1h30m")
	}
	if duration.Seconds() > math.MaxInt32 {
		return errors.New("that is too long")
	}
	s.value, s.given = int32(duration.Seconds()), true
	return nil
}

func (s *seconds) String() string {
	if s.value == 0 {
		return ""
	}
	return (time.Duration(s.value) * time.Second).String()
}

func (*seconds) Type() string { return "duration" }

func (s *seconds) pointer() *int32 {
	if !s.given {
		return nil
	}
	return &s.value
}

// deadline is seconds without 0, which the API would read as "use the default".
type deadline struct{ seconds }

func (d *deadline) Set(text string) error {
	if err := d.seconds.Set(text); err != nil || d.value > 0 {
		return err
	}
	return errors.New("it must be at least 1s")
}

// choice is a flag that takes one of a few words, in any case.
type choice[T ~string] struct {
	value   *T
	allowed []string
}

func addChoice[T ~string](command *cobra.Command, value *T, name, shorthand, usage string, allowed ...T) {
	flag := choice[T]{value: value}
	for _, word := range allowed {
		flag.allowed = append(flag.allowed, string(word))
	}
	command.Flags().VarP(flag, name, shorthand, usage)
	completeFlag(command, name, cobra.FixedCompletions(flag.allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice[T]) Set(text string) error {
	for _, word := range c.allowed {
		if strings.EqualFold(word, text) {
			*c.value = T(word)
			return nil
		}
	}
	return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return strings.Join(c.allowed, "|") }

// place holds the flags that say where commands run.
type place struct {
	image, template, pool, workspace string
	cpu, memory, runAs               string
	network                          v1alpha1.Network
}

func (p *place) addFlags(command *cobra.Command, cluster *cluster) {
	flags := command.Flags()
	flags.StringVar(&p.image, "image", "", "Use a new pod with this image; with --template, in place of the template's")
	flags.StringVar(&p.template, "template", "", "Use a new pod from this PodTemplate")
	flags.StringVar(&p.pool, "pool", "", "Use a warm pod of this CommandPool")
	flags.StringVarP(&p.workspace, "workspace", "w", "", "Use this CommandWorkspace")
	flags.StringVar(&p.cpu, "cpu", "", "CPU limit of a new pod, such as 2 or 500m")
	flags.StringVar(&p.memory, "memory", "", "Memory limit of a new pod, such as 1Gi")
	flags.StringVar(&p.runAs, "run-as", "", "Run as this user: image (the image's own), root, a name or UID[:GID]")
	addChoice(command, &p.network, "network", "", "What the pod may reach, with --image or --template (default Public)",
		v1alpha1.NetworkPublic, v1alpha1.NetworkNone, v1alpha1.NetworkCluster)
	completeFlag(command, "template", cluster.completeNames("/api/v1", "podtemplates"))
	completeFlag(command, "pool", cluster.completeNames(ownAPI, "commandpools"))
	completeFlag(command, "workspace", cluster.completeNames(ownAPI, "commandworkspaces"))
}

func (p *place) check() error {
	given := 0
	for _, name := range []string{p.image + p.template, p.pool, p.workspace} {
		if name != "" {
			given++
		}
	}
	switch {
	case given != 1:
		return errors.New("say where to run, with exactly one of --image, --template, --pool and --workspace; only the first two go together")
	case p.image+p.template == "" && p.cpu+p.memory != "":
		return errors.New("--cpu and --memory go only with --image or --template")
	case p.image+p.template == "" && p.network != "":
		return errors.New("--network goes only with --image or --template")
	}
	return nil
}

func (p *place) runner() (v1alpha1.Runner, error) {
	runner := v1alpha1.Runner{Image: p.image, PodTemplateName: v1alpha1.ObjectName(p.template), Network: p.network, RunAs: v1alpha1.RunAs(p.runAs)}
	limits := corev1.ResourceList{}
	for name, text := range map[corev1.ResourceName]string{corev1.ResourceCPU: p.cpu, corev1.ResourceMemory: p.memory} {
		if text == "" {
			continue
		}
		quantity, err := resource.ParseQuantity(text)
		// Docker's 512m is half a byte here.
		if err != nil || quantity.Sign() <= 0 || name == corev1.ResourceMemory && quantity.Value() < 1<<20 {
			return runner, fmt.Errorf("--%s %q is not a usable limit: write CPU as 2 or 500m, and memory as 512Mi or 1Gi", name, text)
		}
		limits[name] = quantity
		runner.Resources = &v1alpha1.Resources{Limits: limits}
	}
	return runner, p.check()
}
