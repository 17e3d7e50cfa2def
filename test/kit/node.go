package kit

import (
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

// SharedDir is where ShareNodeDir mounts a directory of the node.
const SharedDir = "/shared"

// NodeDir returns a directory of the node that is the namespace's own.
func (n *Namespace) NodeDir() *corev1.HostPathVolumeSource {
	return &corev1.HostPathVolumeSource{Path: "/var/lib/commandrun-test/" + n.Name, Type: new(corev1.HostPathDirectoryOrCreate)}
}

// ShareNodeDir returns a busybox pod that has the namespace's NodeDir at SharedDir.
func (n *Namespace) ShareNodeDir() corev1.PodSpec {
	return corev1.PodSpec{
		Volumes:    []corev1.Volume{{Name: "shared", HostPath: n.NodeDir()}},
		Containers: []corev1.Container{{Name: "main", Image: Busybox, VolumeMounts: []corev1.VolumeMount{{Name: "shared", MountPath: SharedDir}}}},
	}
}

// Node looks at the cluster's only node from outside the product, through a pod that shares its processes.
type Node struct {
	pod *corev1.Pod
}

// EnterNode starts that pod in the namespace.
func (n *Namespace) EnterNode() Node {
	GinkgoHelper()
	spec := n.ShareNodeDir()
	spec.HostPID, spec.Containers[0].Command = true, []string{"sleep", "86400"}
	return Node{n.StartPod(&corev1.Pod{Spec: spec})}
}

// StartPod creates an ordinary pod, and returns it when it runs.
func (n *Namespace) StartPod(pod *corev1.Pod) *corev1.Pod {
	GinkgoHelper()
	pod.Spec.AutomountServiceAccountToken, pod.Spec.TerminationGracePeriodSeconds = new(false), new(int64(1))
	Eventually(Latest(n, n.defaultAccount())).ShouldNot(BeNil())
	Eventually(Latest(n, Add(n, pod))).Should(HaveField("Status.Phase", corev1.PodRunning))
	return pod
}

// InClusterNetwork runs a program of the node's, as root, where pod and Service addresses answer.
func InClusterNetwork(command ...string) (string, error) {
	return Program(InRepository("hack/cluster.sh"), append([]string{"exec"}, command...)...)
}

func (n *Namespace) defaultAccount() *corev1.ServiceAccount {
	account := &corev1.ServiceAccount{}
	account.Namespace, account.Name = n.Name, "default"
	return account
}

// Shell runs a script as root, with args as $1 and so on.
func (n Node) Shell(script string, args ...string) (string, error) {
	return Program("kubectl", append([]string{"exec", "--namespace", n.pod.Namespace, n.pod.Name, "--", "sh", "-c", script, "sh"}, args...)...)
}

// Share copies a local file into SharedDir.
func (n Node) Share(file string) error {
	_, err := Program("kubectl", "cp", "--namespace", n.pod.Namespace, file, n.pod.Name+":"+SharedDir)
	return err
}

// Processes returns the command line of every process.
func (n Node) Processes() ([]string, error) {
	listed, err := n.Shell("ps -o args")
	return strings.Split(listed, "\n"), err
}

// MainContainer is the one that kubectl would choose.
func MainContainer(pod *corev1.Pod) *corev1.Container {
	chosen := pod.Annotations["kubectl.kubernetes.io/default-container"]
	return &pod.Spec.Containers[max(0, slices.IndexFunc(pod.Spec.Containers, func(container corev1.Container) bool { return container.Name == chosen }))]
}

// ForFirstProcesses runs a script for each pod, with $pid set to the node's ID of PID 1 in its main
// container. It fails if there is no such process.
func (n Node) ForFirstProcesses(script string, pods ...corev1.Pod) (string, error) {
	var containers []string
	for _, pod := range pods {
		id := "none-in-" + pod.Name
		for _, status := range pod.Status.ContainerStatuses {
			if status.Name == MainContainer(&pod).Name && status.State.Running != nil {
				_, id, _ = strings.Cut(status.ContainerID, "://")
			}
		}
		containers = append(containers, id)
	}
	return n.Shell(`
		for container; do
			members=$(grep -ls "$container" /proc/[0-9]*/cgroup | sed 's/cgroup$/status/')
			pid=$(grep -lsE '^NSpid:.*[[:space:]]1$' $members /dev/null | cut -d/ -f3)
			[ -n "$pid" ] || { echo "no process in the container $container" >&2; exit 1; }
			`+script+` || exit
		done`, containers...)
}

// Signal sends a signal, such as KILL, to the first process of each pod.
func (n Node) Signal(signal string, pods ...corev1.Pod) error {
	_, err := n.ForFirstProcesses("kill -"+signal+" $pid", pods...)
	return err
}
