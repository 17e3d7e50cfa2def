package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// place holds the flags that say where commands run.
type place struct {
	image, template, pool, workspace string
	from                             workloadFlag
	container, cpu, memory, runAs    string
	network                          v1alpha1.Network
}

func (p *place) addFlags(command *cobra.Command, cluster *cluster) {
	p.addPodFlags(command, cluster)
	command.Flags().StringVarP(&p.workspace, "workspace", "w", "", "Use this CommandWorkspace")
	completeFlag(command, "workspace", cluster.completeNames(ownAPI, "commandworkspaces"))
}

func (p *place) addPodFlags(command *cobra.Command, cluster *cluster) {
	flags := command.Flags()
	flags.StringVar(&p.image, "image", "", "Use a new pod with this image; with --template or --from, in place of theirs")
	flags.StringVar(&p.template, "template", "", "Use a new pod from this PodTemplate")
	flags.Var(&p.from, "from", "Use a new pod with this application's settings, such as deployment/shop")
	flags.StringVar(&p.container, "container", "", "The container of --from whose settings to use (default: as kubectl chooses)")
	flags.StringVar(&p.pool, "pool", "", "Use a warm pod of this CommandPool")
	flags.StringVar(&p.cpu, "cpu", "", "CPU limit of a new pod, such as 2 or 500m")
	flags.StringVar(&p.memory, "memory", "", "Memory limit of a new pod, such as 1Gi")
	flags.StringVar(&p.runAs, "run-as", "", "Run as this user: image (the image's own), root, a name or UID[:GID]")
	addChoice(command, &p.network, "network", "", "What a new pod may reach (default Public, or Cluster with --from)",
		v1alpha1.NetworkPublic, v1alpha1.NetworkNone, v1alpha1.NetworkCluster)
	completeFlag(command, "template", cluster.completeNames("/api/v1", "podtemplates"))
	completeFlag(command, "pool", cluster.completeNames(ownAPI, "commandpools"))
}

func (p *place) isNewPod() bool { return p.image+p.template+p.from.String() != "" }

func (p *place) check() error {
	given := 0
	for _, name := range []string{p.template, p.from.String(), p.pool, p.workspace} {
		if name != "" {
			given++
		}
	}
	if p.image != "" && p.template+p.from.String() == "" {
		given++
	}
	switch {
	case given != 1:
		return errors.New("say where to run, with exactly one of --image, --template, --from, --pool and --workspace; --image can also go with --template or --from")
	case !p.isNewPod() && p.cpu+p.memory != "":
		return errors.New("--cpu and --memory go only with --image, --template or --from")
	case !p.isNewPod() && p.network != "":
		return errors.New("--network goes only with --image, --template or --from")
	case p.container != "" && p.from.workload == nil:
		return errors.New("--container goes only with --from")
	}
	return nil
}

func (p *place) workload() *v1alpha1.Workload {
	if p.from.workload == nil {
		return nil
	}
	return &v1alpha1.Workload{Kind: p.from.workload.Kind, Name: p.from.workload.Name, Container: p.container}
}

func (p *place) runner() (v1alpha1.Runner, error) {
	runner, err := p.uncheckedRunner()
	return runner, cmp.Or(err, p.check())
}

func (p *place) uncheckedRunner() (v1alpha1.Runner, error) {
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
	return runner, nil
}

// workloadKinds has each kind under the names that kubectl takes, but for the plural.
var workloadKinds = map[string]v1alpha1.WorkloadKind{
	"deployment": v1alpha1.KindDeployment, "deploy": v1alpha1.KindDeployment, "statefulset": v1alpha1.KindStatefulSet, "sts": v1alpha1.KindStatefulSet,
	"daemonset": v1alpha1.KindDaemonSet, "ds": v1alpha1.KindDaemonSet, "job": v1alpha1.KindJob, "cronjob": v1alpha1.KindCronJob, "cj": v1alpha1.KindCronJob,
}

// workloadFlag takes KIND/NAME.
type workloadFlag struct{ workload *v1alpha1.Workload }

func (f *workloadFlag) Set(text string) error {
	word, name, _ := strings.Cut(text, "/")
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	kind := cmp.Or(workloadKinds[word], workloadKinds[strings.TrimSuffix(word, "s")])
	if kind == "" || name == "" {
		return errors.New("use deployment/NAME, statefulset/NAME, daemonset/NAME, job/NAME or cronjob/NAME")
	}
	f.workload = &v1alpha1.Workload{Kind: kind, Name: v1alpha1.ObjectName(name)}
	return nil
}

func (f *workloadFlag) String() string { return describeWorkload(f.workload) }
func (*workloadFlag) Type() string     { return "KIND/NAME" }

func describeWorkload(workload *v1alpha1.Workload) string {
	if workload == nil {
		return ""
	}
	return strings.ToLower(string(workload.Kind)) + "/" + string(workload.Name)
}
