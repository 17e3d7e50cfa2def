package standin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

type pod struct {
	kubelet *Kubelet
	spec    *corev1.Pod
	root    string
	status  corev1.PodStatus
	kills   chan string
	// alive ends when the pod is gone; wanted ends when its deletion begins, too.
	alive, wanted      context.Context
	abandon, terminate context.CancelFunc
}

func newPod(ctx context.Context, kubelet *Kubelet, spec *corev1.Pod, address string) *pod {
	p := &pod{kubelet: kubelet, spec: spec, root: filepath.Join(kubelet.dir, string(spec.UID)), kills: make(chan string, 1)}
	p.status = corev1.PodStatus{Phase: corev1.PodPending, PodIP: address}
	for _, container := range spec.Spec.InitContainers {
		p.status.InitContainerStatuses = append(p.status.InitContainerStatuses, corev1.ContainerStatus{Name: container.Name})
	}
	for _, container := range spec.Spec.Containers {
		p.status.ContainerStatuses = append(p.status.ContainerStatuses, corev1.ContainerStatus{Name: container.Name})
	}
	p.alive, p.abandon = context.WithCancel(ctx)
	p.wanted, p.terminate = context.WithCancel(p.alive)
	return p
}

func (p *pod) run() {
	pods := p.kubelet.api.CoreV1().Pods(p.spec.Namespace)
	binding := &corev1.Binding{Name: p.spec.Name, UID: p.spec.UID, Target: corev1.ObjectReference{Name: "stand-in"}}
	if err := errors.Join(pods.Bind(p.alive, binding, metav1.CreateOptions{}), p.runContainers()); err != nil {
		p.status.Phase, p.status.Reason, p.status.Message = corev1.PodFailed, "StandInFailed", err.Error()
		p.report()
	}
	<-p.wanted.Done()
	_ = pods.Delete(p.alive, p.spec.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &p.spec.UID}})
	_ = os.RemoveAll(p.root)
}

func (p *pod) runContainers() error {
	main, container := p.find(runnerpod.ContainerName(p.spec))
	switch main.Image {
	case AbsentImage:
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "no such image"}
		p.report()
		return nil
	case CrashingImage:
		container.State.Terminated = &corev1.ContainerStateTerminated{Reason: "StartError", ExitCode: 128, Message: "exec format error"}
		p.status.Phase = corev1.PodFailed
		p.report()
		return nil
	case SimulatedImage:
		return p.simulate(main)
	}
	if err := errors.Join(p.runHelper(runnerpod.InstallerName), p.runHelper(runnerpod.SeederName), p.mount(main)); err != nil {
		return err
	}
	for {
		if err := p.runAgent(main, container); err != nil || p.wanted.Err() != nil || p.spec.Spec.RestartPolicy == corev1.RestartPolicyNever {
			return err
		}
		container.LastTerminationState = container.State
		container.RestartCount++
	}
}

func (p *pod) address() string {
	return net.JoinHostPort(p.status.PodIP, strconv.Itoa(podlayout.Port))
}

func (p *pod) noteInstalled(message string) {
	_, status := p.find(runnerpod.InstallerName)
	status.State.Terminated = &corev1.ContainerStateTerminated{Message: message}
}

func (p *pod) find(name string) (corev1.Container, *corev1.ContainerStatus) {
	isNamed := func(container corev1.Container) bool { return container.Name == name }
	if index := slices.IndexFunc(p.spec.Spec.InitContainers, isNamed); index >= 0 {
		return p.spec.Spec.InitContainers[index], &p.status.InitContainerStatuses[index]
	}
	index := slices.IndexFunc(p.spec.Spec.Containers, isNamed)
	return p.spec.Spec.Containers[index], &p.status.ContainerStatuses[index]
}

func (p *pod) simulate(main corev1.Container) error {
	_, manager, _ := strings.Cut(main.Args[0], "=")
	listener, err := (&net.ListenConfig{}).Listen(p.wanted, "tcp", p.address())
	if err != nil {
		return err
	}
	key, err := Obedient(string(p.spec.UID)).Serve(p.wanted, listener, identity.PublicKey(manager))
	p.noteInstalled(string(key))
	p.report()
	return err
}

// runHelper runs one to its end, and so needs no hook.
func (p *pod) runHelper(name string) error {
	helper, _ := p.find(name)
	messageFile := filepath.Join(p.root, podlayout.TerminationMessage)
	if err := errors.Join(os.MkdirAll(filepath.Dir(messageFile), 0o700), p.mount(helper)); err != nil {
		return err
	}
	command := exec.CommandContext(p.alive, p.kubelet.agentBinary, "--root="+p.root, helper.Args[len(helper.Args)-1])
	command.Env = environment(helper)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	message, err := os.ReadFile(messageFile)
	p.noteInstalled(string(message))
	return err
}

func environment(container corev1.Container) []string {
	env := []string{"PATH=" + os.Getenv("PATH")}
	for _, variable := range container.Env {
		env = append(env, variable.Name+"="+strings.ReplaceAll(variable.Value, "$$", "$"))
	}
	return env
}

// mount links each mount point below the pod's root to its volume. A claim's volume outlives the pod.
func (p *pod) mount(container corev1.Container) error {
	volumes := map[string]string{}
	for _, volume := range p.spec.Spec.Volumes {
		volumes[volume.Name] = filepath.Join(p.root, "volumes", volume.Name)
		if claim := volume.PersistentVolumeClaim; claim != nil {
			volumes[volume.Name] = filepath.Join(p.kubelet.dir, p.spec.Namespace, claim.ClaimName)
		}
	}
	for _, mount := range container.VolumeMounts {
		point := filepath.Join(p.root, mount.MountPath)
		err := errors.Join(os.MkdirAll(volumes[mount.Name], 0o700), os.MkdirAll(filepath.Dir(point), 0o700),
			os.Symlink(filepath.Join(volumes[mount.Name], mount.SubPath), point))
		if err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return nil
}

func (p *pod) runAgent(container corev1.Container, status *corev1.ContainerStatus) error {
	agent := exec.Command(filepath.Join(p.root, container.Command[0]), append([]string{"--root=" + p.root, "--listen=" + p.address()}, container.Args...)...)
	agent.Dir, agent.Env, agent.Stderr = "/", environment(container), os.Stderr
	if err := agent.Start(); err != nil {
		return err
	}
	p.status.Phase, status.State = corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	p.report()
	ended := p.supervise(agent)
	ended.FinishedAt = metav1.Now()
	status.State = corev1.ContainerState{Terminated: &ended}
	if p.spec.Spec.RestartPolicy == corev1.RestartPolicyNever {
		p.status.Phase = corev1.PodFailed
	}
	p.report()
	return nil
}

func (p *pod) supervise(agent *exec.Cmd) corev1.ContainerStateTerminated {
	exited := make(chan struct{})
	go func() {
		_ = agent.Wait()
		close(exited)
	}()
	killed := corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 137}
	select {
	case killed.Reason = <-p.kills:
	case <-p.wanted.Done():
		_ = agent.Process.Signal(syscall.SIGTERM)
		select {
		case <-exited:
			return corev1.ContainerStateTerminated{Reason: "Completed"}
		case <-p.alive.Done():
		case <-time.After(time.Duration(*p.spec.Spec.TerminationGracePeriodSeconds) * time.Second):
		}
	}
	killTree(agent.Process.Pid)
	<-exited
	return killed
}

// killTree stops a process first, so that it neither reports its children's deaths nor has new ones.
func killTree(pid int) {
	_ = syscall.Kill(pid, syscall.SIGSTOP)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			if number, err := strconv.Atoi(child); err == nil {
				killTree(number)
			}
		}
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
}

// report fails only for a pod that is gone, which needs no status.
func (p *pod) report() {
	patch, _ := json.Marshal([]struct {
		Op    string           `json:"op"`
		Path  string           `json:"path"`
		Value corev1.PodStatus `json:"value"`
	}{{"replace", "/status", p.status}})
	_, _ = p.kubelet.api.CoreV1().Pods(p.spec.Namespace).Patch(p.alive, p.spec.Name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
}
