package clustertest

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/onsi/ginkgo/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// SpoolBytes is how much of each stream the stand-in agent keeps.
const SpoolBytes = 1 << 20

// Processes are those of every running command, and of one that timed out.
var Processes = []v1alpha1.Process{
	{PID: 8, ParentPID: 7, Command: "curl \x1b[2Jexample", State: "sleeping", WaitingOn: "connecting"},
	{PID: 7, ParentPID: 1, Command: "sh build.sh", State: "sleeping", WaitingOn: "waiting for a child"},
}

// Command plays one run's command.
type Command struct {
	// Further are conditions that its result gets beside the usual ones.
	Further []metav1.Condition

	Run   *v1alpha1.CommandRun
	stage *Stage

	mutex  sync.Mutex
	output map[streamapi.Stream][]byte
	ended  bool
}

// Bind gives a run its pod.
func (s *Stage) Bind(run *v1alpha1.CommandRun) *Command {
	command := &Command{Run: run, stage: s, output: map[streamapi.Stream][]byte{}}
	s.agent.commands.Store(string(run.UID), command)
	setStatus(s, run.DeepCopy(), v1alpha1.CommandRunStatus{PodName: PodName, Conditions: []metav1.Condition{
		condition(v1alpha1.ConditionSucceeded, metav1.ConditionUnknown, v1alpha1.ReasonRunning),
	}})
	return command
}

// Unbind makes the run wait again, as after an agent's refusal.
func (c *Command) Unbind() {
	setStatus(c.stage, c.Run.DeepCopy(), v1alpha1.CommandRunStatus{Conditions: []metav1.Condition{
		condition(v1alpha1.ConditionSucceeded, metav1.ConditionUnknown, v1alpha1.ReasonPending),
	}})
}

// Serve plays every new run with script, and makes every new workspace ready.
func (s *Stage) Serve(script func(*Command)) {
	onAdded(s, &v1alpha1.CommandRunList{}, func(run *v1alpha1.CommandRun) { script(s.Bind(run)) })
	onAdded(s, &v1alpha1.CommandWorkspaceList{}, func(workspace *v1alpha1.CommandWorkspace) {
		s.SetReadiness(workspace, v1alpha1.ReasonReady)
	})
}

func onAdded[T client.Object](s *Stage, list client.ObjectList, handle func(T)) {
	// The API server closes a watch that falls behind in a burst.
	from := "0"
	open := func() (watch.Interface, error) {
		return s.Objects.Watch(s.ctx, list, client.InNamespace(s.Namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: from}})
	}
	events, err := open()
	must(err)
	go func() {
		for ; err == nil; events, err = open() {
			for event := range events.ResultChan() {
				object, ok := event.Object.(T)
				if ok {
					from = object.GetResourceVersion()
				}
				if ok && event.Type == watch.Added {
					go func() {
						defer ginkgo.GinkgoRecover()
						handle(object)
					}()
				}
			}
		}
	}()
}

// NewWorkspace creates a workspace that has no status yet.
func (s *Stage) NewWorkspace(name string) *v1alpha1.CommandWorkspace {
	workspace := &v1alpha1.CommandWorkspace{
		Namespace: s.Namespace, Name: name,
		Spec: v1alpha1.CommandWorkspaceSpec{Runner: v1alpha1.Runner{Image: "busybox:1.35"}},
	}
	must(s.Objects.Create(s.ctx, workspace))
	return workspace
}

// SetReadiness gives a workspace's Ready condition a reason.
func (s *Stage) SetReadiness(workspace *v1alpha1.CommandWorkspace, reason string) {
	setStatus(s, workspace.DeepCopy(), v1alpha1.CommandWorkspaceStatus{PodName: PodName, Conditions: []metav1.Condition{
		condition(v1alpha1.ConditionReady, statusIf(reason == v1alpha1.ReasonReady), reason),
	}})
}

func setStatus[T any](s *Stage, object client.Object, status T) {
	patch, err := json.Marshal(map[string]T{"status": status})
	must(err)
	if err := s.Objects.Status().Patch(s.ctx, object, client.RawPatch(types.MergePatchType, patch)); s.ctx.Err() == nil {
		must(client.IgnoreNotFound(err))
	}
}

func condition(kind string, status metav1.ConditionStatus, reason string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: "about " + reason, LastTransitionTime: metav1.Now()}
}

func statusIf(holds bool) metav1.ConditionStatus {
	if holds {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

// Print writes to stdout.
func (c *Command) Print(text string) *Command { return c.write(streamapi.Stdout, text) }

// Warn writes to stderr.
func (c *Command) Warn(text string) *Command { return c.write(streamapi.Stderr, text) }

func (c *Command) write(stream streamapi.Stream, text string) *Command {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.output[stream] = append(c.output[stream], text...)
	return c
}

// send passes on what is new, and reports whether that was the last.
func (c *Command) send(cursor *streamapi.Cursor) (ended bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, stream := range cursor.Streams() {
		kept := c.output[stream][:min(len(c.output[stream]), SpoolBytes)]
		_ = cursor.Data(stream, kept[min(int(cursor.Offset(stream)), len(kept)):])
		_ = cursor.Gap(stream, int64(len(c.output[stream]))-cursor.Offset(stream))
	}
	return c.ended
}

// RunUntilCanceled ends the run once it is canceled.
func (c *Command) RunUntilCanceled() {
	for run := (&v1alpha1.CommandRun{}); c.stage.Objects.Get(c.stage.ctx, client.ObjectKeyFromObject(c.Run), run) == nil; {
		if run.Spec.Cancel {
			c.End(v1alpha1.ReasonCanceled, new(int32(143)))
			return
		}
		time.Sleep(5 * pollInterval)
	}
}

// Exit ends the run as a command that exits does.
func (c *Command) Exit(code int32) {
	if code == 0 {
		c.End(v1alpha1.ReasonCompleted, &code)
	} else {
		c.End(v1alpha1.ReasonNonZeroExit, &code)
	}
}

// End stores the result, and keeps the log only if that is truncated.
func (c *Command) End(reason string, exitCode *int32) {
	c.mutex.Lock()
	c.ended = true
	limit := int(*c.Run.Spec.Output.MaxBytes)
	stdout, stderr := capped(c.output[streamapi.Stdout], limit), capped(c.output[streamapi.Stderr], limit)
	c.mutex.Unlock()
	status := v1alpha1.CommandRunStatus{PodName: PodName, ExitCode: exitCode, Stdout: stdout, Stderr: stderr}
	truncated := statusIf(stdout.OmittedBytes+stderr.OmittedBytes > 0)
	switch reason {
	case v1alpha1.ReasonLost:
		truncated = metav1.ConditionUnknown
	case v1alpha1.ReasonDeadlineExceeded:
		status.Processes = Processes
	}
	status.Conditions = []metav1.Condition{
		condition(v1alpha1.ConditionSucceeded, statusIf(reason == v1alpha1.ReasonCompleted), reason),
		condition(v1alpha1.ConditionFinished, metav1.ConditionTrue, reason),
		condition(v1alpha1.ConditionTruncated, truncated, reason),
	}
	status.Conditions = append(status.Conditions, c.Further...)
	setStatus(c.stage, c.Run.DeepCopy(), status)
	if truncated != metav1.ConditionTrue {
		c.Forget()
	}
}

// Forget drops the log, as the end of output.retainSeconds does.
func (c *Command) Forget() { c.stage.agent.commands.Delete(string(c.Run.UID)) }

func capped(stream []byte, limit int) *v1alpha1.Output {
	head, marker, tail := "", "", string(stream)
	output := &v1alpha1.Output{TotalBytes: int64(len(stream))}
	if len(stream) > limit {
		head, tail = tail[:limit/2], tail[len(tail)-limit/2:]
		output.OmittedAt, output.OmittedBytes = int64(len(head)), int64(len(stream)-len(head)-len(tail))
		marker = fmt.Sprintf("\n[... %d bytes omitted ...]\n", output.OmittedBytes)
	}
	output.Text = strings.ToValidUTF8(head+marker+tail, "\uFFFD")
	if !utf8.ValidString(head) || !utf8.ValidString(tail) {
		output.Raw = []byte(head + tail)
	}
	return output
}
