package controllers_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

// cutter can break a connection of the manager's once it has written a megabyte to it.
type cutter struct {
	net.Conn
	written int
	cut     func() error
}

func (c *cutter) Write(data []byte) (int, error) {
	if c.written += len(data); c.written > 1<<20 {
		if err := c.cut(); err != nil {
			return 0, errors.Join(err, c.Close())
		}
	}
	return c.Conn.Write(data)
}

var _ = Describe("a clone", func() {
	var source *v1alpha1.CommandWorkspace
	var isBroken atomic.Bool
	var stopManager func()
	overBreakableWay := func(s *setup) {
		s.options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return &cutter{Conn: conn, cut: func() error {
				if isBroken.Load() {
					return errors.New("cut by the test")
				}
				return nil
			}}, err
		}
	}
	cloneOf := func(name string) *v1alpha1.CommandWorkspace {
		return kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: workspaceSpec{CloneFrom: v1alpha1.ObjectName(name)}})
	}
	haveReadiness := func(reason string, parts ...string) OmegaMatcher {
		return kit.HaveCondition(v1alpha1.ConditionReady, reason, parts...)
	}
	const fill, describe = "head -c 20000000 /dev/urandom >large; ln large twin; ln -s large link; mkdir -m 500 closed; echo home >~/file",
		"cksum large; stat -c '%N %h %a %y' large twin closed; readlink link; cat ~/file; echo $A"

	BeforeEach(func() {
		newNamespace()
		isBroken.Store(false)
		stopManager = startManager(overBreakableWay)
		source = ns.Workspace(workspaceSpec{Runner: local, Env: []v1alpha1.EnvVar{{Name: "A", Value: "a"}}, Storage: &v1alpha1.Storage{Size: resource.MustParse("1Gi")}})
		Expect(ns.Run(kit.In(source, fill))).To(kit.Print(""))
	})

	It("has its source's files and settings, goes its own way, and is not copied again", func() {
		before := ns.Run(kit.In(source, describe)).Status.Stdout.Text
		clone := cloneOf(source.Name)
		Expect(ns.Run(kit.In(clone, describe+"; echo mine >~/file"))).To(kit.Print(before))
		Expect(ns.Run(kit.In(source, describe))).To(kit.Print(before))
		Expect(ns.Run(kit.In(cloneOf(clone.Name), "cat ~/file; echo $A"))).To(kit.Print("mine\na\n"))
		ns.Remove(source)
		Expect(ns.Change(clone, `{"spec": {"deleteAfterIdleSeconds": 3600}}`)).To(Succeed())
		first := clone.Status.PodUID
		ns.Remove(ns.Pod(clone.Status.PodName))
		Eventually(kit.Latest(ns, clone)).Should(And(kit.BeReady(), HaveField("Status.PodUID", Not(Equal(first)))))
		Expect(ns.Run(kit.In(clone, "cat ~/file; echo $A"))).To(kit.Print("mine\na\n"))
	})

	It("runs nothing while its copy breaks off, and is whole after a new manager has made it", func() {
		isBroken.Store(true)
		clone := cloneOf(source.Name)
		early := ns.Start(kit.In(clone, describe))
		Eventually(kit.Latest(ns, clone)).Should(haveReadiness(v1alpha1.ReasonPending, "broke off"))
		stopManager()
		Expect(kit.Latest(ns, early)()).To(HaveField("Status.PodName", ""))
		startManager()
		Expect(ns.Await(early)).To(kit.Print(ns.Run(kit.In(source, describe)).Status.Stdout.Text))
	})

	It("is never ready if its source goes halfway, though another takes its name", func() {
		isBroken.Store(true)
		clone := cloneOf(source.Name)
		Eventually(kit.Latest(ns, clone)).Should(haveReadiness(v1alpha1.ReasonPending, "broke off"))
		ns.Remove(source)
		Eventually(ns.Create).WithArguments(context.Background(),
			&v1alpha1.CommandWorkspace{Namespace: ns.Name, Name: source.Name, Spec: workspaceSpec{Runner: local}}).Should(Succeed())
		Eventually(kit.Latest(ns, clone)).Should(haveReadiness(v1alpha1.ReasonRefused, "deleted before its files were copied"))
		Expect(ns.Run(kit.In(clone, "true"))).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "could not be copied"))
	})

	It("masks the Secrets that its source was given", func() {
		kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("api"), StringData: map[string]string{"token": "hunter2-token"}})
		save := kit.In(source, "echo $T >saved")
		save.Env = fromSecret("api", false)
		ns.Run(save)
		Expect(ns.Run(kit.In(cloneOf(source.Name), "cat saved"))).To(kit.Print("***\n"))
	})

	It("wakes a suspended source, and waits for a missing one", func() {
		Expect(ns.Change(source, `{"spec": {"suspendAfterIdleSeconds": 1}}`)).To(Succeed())
		Eventually(kit.Latest(ns, source)).Should(haveReadiness(v1alpha1.ReasonSuspended))
		Expect(ns.Run(kit.In(cloneOf(source.Name), "cat ~/file"))).To(kit.Print("home\n"))
		Eventually(kit.Latest(ns, cloneOf("missing"))).Should(haveReadiness(v1alpha1.ReasonPending, `"missing", which does not exist`))
	})
})
