package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// Output far past the cap, beside the same command piped to a reader that discards.
var drainScenarios = []scenario{
	{"drain-1g", 5, drain{work: "1 GiB of output", target: within(1.5), copies: 64, withExec: true}.scenario()},
	{"drain-4g", 5, drain{work: "4 GiB of output", target: within(1.1), copies: 256}.scenario()},
	{"drain-both", 5, drain{work: "512 MiB on each stream", copies: 32, bothStreams: true}.scenario()},
	{"drain-masked", 5, drain{work: "1 GiB, masking a Secret", copies: 64, masked: true}.scenario()},
	{"drain-bytewise", 5, drain{work: "a million 1-byte writes", bytewise: 1_000_000}.scenario()},
}

const (
	corpusPath  = "/workspace/corpus"
	corpusBytes = 16 << 20
	secretValue = "tok-3f9a1c7e5b2d8046"
	// A reader that attaches needs buffers.
	drainingMemory, attachedMemory = 20 << 20, 32 << 20
)

// newCorpus returns text to print, with the secret once in each MiB. Zeros would flatter the masking.
func newCorpus() string {
	const alphabet = "etaoinshrdlcumwfgypbvk0123456789-./      \n"
	text := make([]byte, corpusBytes)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	for at := 100; at < len(text); at += 1 << 20 {
		copy(text[at:], secretValue)
	}
	return string(text)
}

// placeCorpus writes a corpus into the workspace, and returns it.
func (w *workspace) placeCorpus(ctx context.Context) (string, error) {
	corpus := newCorpus()
	return corpus, w.container.exec(shell("cat >"+corpusPath))(ctx, strings.NewReader(corpus), io.Discard)
}

func printCorpus(copies int) string { return "cat" + strings.Repeat(" "+corpusPath, copies) }

type drain struct {
	work   string
	target target
	// The command prints either copies of the corpus, or its first bytes one at a time.
	copies, bytewise int
	bothStreams      bool
	masked           bool
	withExec         bool
}

func (d drain) scenario() func(context.Context, *bench) ([]comparison, error) {
	return inWorkspace(debian, d.measure)
}

func (d drain) measure(ctx context.Context, w *workspace) ([]comparison, error) {
	corpus, err := w.placeCorpus(ctx)
	if err != nil {
		return nil, err
	}
	producer, printed := printCorpus(d.copies), repeated{text: corpus, times: d.copies}
	if d.bytewise > 0 {
		producer = fmt.Sprintf("dd if=%s bs=1 count=%d status=none", corpusPath, d.bytewise)
		printed = repeated{text: corpus[:d.bytewise], times: 1}
	}
	captured, err := d.captured(ctx, w, producer, printed)
	if err != nil {
		return nil, err
	}
	contenders := []contender{timed(plainName, captured), timed("piped to a discarding reader", d.discarded(w, producer, printed))}
	if d.withExec {
		contenders = append(contenders, timed(execName, w.container.exec(shell(producer)).streams(printed)))
	}
	results, err := w.compare(ctx, d.work, d.target, contenders...)
	if err != nil {
		return nil, err
	}
	return w.withAgentMemory(ctx, d.work, drainingMemory, results)
}

func (w *workspace) withAgentMemory(ctx context.Context, work string, limit float64, results []comparison) ([]comparison, error) {
	peak, err := w.agentPeakMemory(ctx)
	if err != nil {
		return results, err
	}
	return append(results, comparison{work, under(limit, bytesInMiB), []series{{"the agent's peak memory", bytesInMiB, []float64{peak}}}}), nil
}

func (d drain) captured(ctx context.Context, w *workspace, producer string, printed repeated) (action, error) {
	if d.bothStreams {
		producer = fmt.Sprintf("%[1]s & %[1]s >&2; wait", producer)
	}
	spec := w.longSpec(producer)
	if d.masked {
		variable, err := w.newSecretVariable(ctx)
		if err != nil {
			return nil, err
		}
		spec.Env = []v1alpha1.EnvVar{variable}
		printed.text = strings.ReplaceAll(printed.text, secretValue, "***")
	}
	return func(ctx context.Context) error {
		run, err := w.plain.complete(ctx, spec)
		if err != nil {
			return err
		}
		if d.bothStreams {
			err = printed.expectKept(run.Status.Stderr)
		}
		return errors.Join(err, printed.expectKept(run.Status.Stdout))
	}, nil
}

// discarded is a run too, so that both sides pay the same for starting and for the record.
func (d drain) discarded(w *workspace, producer string, printed repeated) action {
	script, readers := producer+" | dd of=/dev/null bs=128K", 1
	if d.bothStreams {
		script, readers = fmt.Sprintf("%[1]s & %[1]s; wait", script), 2
	}
	return func(ctx context.Context) error {
		run, err := w.plain.complete(ctx, w.longSpec(script))
		if err != nil {
			return err
		}
		if report := textOf(run.Status.Stderr); strings.Count(report, fmt.Sprintf("%d bytes", printed.length())) != readers {
			return fmt.Errorf("dd did not read %d bytes: %s", printed.length(), report)
		}
		return nil
	}
}

func (w *workspace) longSpec(script string) v1alpha1.CommandRunSpec {
	spec := w.spec(shell(script))
	spec.TimeoutSeconds = 600
	return spec
}

func (b *bench) newSecretVariable(ctx context.Context) (v1alpha1.EnvVar, error) {
	secret := &corev1.Secret{ObjectMeta: b.newMeta("secret"), StringData: map[string]string{"token": secretValue}}
	secret.Labels = map[string]string{v1alpha1.UsableLabel: "true"}
	source := &v1alpha1.EnvVarSource{SecretKeyRef: &v1alpha1.KeyRef{Name: v1alpha1.ObjectName(secret.Name), Key: "token"}}
	return v1alpha1.EnvVar{Name: "TOKEN", ValueFrom: source}, b.objects.Create(ctx, secret)
}

// agentPeakMemory returns the largest resident set that the container's first process ever had.
func (w *workspace) agentPeakMemory(ctx context.Context) (float64, error) {
	line, err := w.container.exec([]string{"grep", "VmHWM", "/proc/1/status"}).output(ctx)
	if err != nil {
		return 0, err
	}
	var kibibytes float64
	if _, err := fmt.Sscanf(line, "VmHWM: %f kB", &kibibytes); err != nil {
		return 0, fmt.Errorf("reading %q: %w", line, err)
	}
	return kibibytes * 1024, nil
}
