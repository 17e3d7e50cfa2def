package controllers_test

import (
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
	"github.com/commandrun/commandrun/test/standin"
)

func poolOf(replicas int32) v1alpha1.CommandPoolSpec {
	return v1alpha1.CommandPoolSpec{Runner: local, Replicas: &replicas}
}

var _ = Describe("a pool", func() {
	var stopManager func()
	BeforeEach(func() {
		newNamespace()
		stopManager = startManager()
	})

	It("gives each run a pod of its own, and refills", func() {
		pool := ns.Pool(poolOf(2))
		var runs []*v1alpha1.CommandRun
		for range 6 {
			runs = append(runs, ns.Start(kit.On(pool, "ls; touch used")))
		}
		used := map[string]bool{}
		for _, run := range runs {
			Expect(ns.Await(run)).To(kit.Print(""))
			used[run.Status.PodName] = true
		}
		Expect(used).To(HaveLen(6))
		Eventually(ns.Pods).Should(And(HaveLen(2), HaveEach(HaveField("Name", Not(BeKeyOf(used))))))
		Eventually(kit.Latest(ns, pool)).Should(And(kit.BeReady(), HaveField("Status.ReadyReplicas", int32(2))))
	})

	It("serves waiting runs oldest first within maxPods, even if finished runs would keep their pods", func() {
		pool := ns.Pool(v1alpha1.CommandPoolSpec{Runner: local, Replicas: new(int32(0)), MaxPods: 1})
		first, log := startBusy(kit.On(pool, ""))
		order := newJournal()
		var last *v1alpha1.CommandRun
		for index := range 4 {
			last = ns.Start(kit.On(pool, order.append(strconv.Itoa(index))+"seq 100000"))
		}
		Eventually(kit.Latest(ns, last)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "maxPods"))
		Expect(ns.Pods()).To(HaveLen(1))
		log.open()
		Expect(ns.Await(first)).To(kit.Print("begun\nended\n"))
		ns.Await(last)
		Expect(order.entries()).To(Equal([]string{"0", "1", "2", "3"}))
	})

	It("scales through its subresource", func(ctx SpecContext) {
		pool := ns.Pool(poolOf(1))
		for _, replicas := range []int32{3, 0} {
			scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
			Expect(ns.SubResource("scale").Update(ctx, pool, client.WithSubResourceBody(scale))).To(Succeed())
			Eventually(kit.Latest(ns, pool)).Should(HaveField("Status.ReadyReplicas", replicas))
			Eventually(ns.Pods).Should(HaveLen(int(replicas)))
		}
	})

	It("replaces only unused pods when its template changes", func() {
		template := kit.Add(ns, &corev1.PodTemplate{ObjectMeta: kit.Usable("t"), Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "a", Image: local.Image}},
		}}})
		pool := ns.Pool(v1alpha1.CommandPoolSpec{PodTemplateName: "t", Replicas: new(int32(2))})
		busy, log := startBusy(kit.On(pool, ""))
		Expect(ns.Change(template, `{"template": {"spec": {"containers": [{"name": "a", "image": "local:2", "env": [{"name": "V", "value": "2"}]}]}}}`)).To(Succeed())
		isNew := HaveField("Spec.Containers", HaveEach(HaveField("Image", "local:2")))
		Eventually(ns.Pods).Should(ConsistOf(isNew, isNew, HaveField("Name", busy.Status.PodName)))
		Expect(ns.Run(kit.On(pool, "echo $V"))).To(kit.Print("2\n"))
		log.open()
		Expect(ns.Await(busy)).To(kit.Print("begun\nended\n"))
	})

	It("takes only its unused pods with it, also when no manager saw it go", func() {
		pool := ns.Pool(poolOf(2))
		busy, log := startBusy(kit.On(pool, ""))
		stopManager()
		ns.Remove(pool)
		startManager()
		Eventually(ns.Pods).Should(ConsistOf(HaveField("Name", busy.Status.PodName)))
		log.open()
		Expect(ns.Await(busy)).To(kit.Print("begun\nended\n"))
		Eventually(ns.Pods).Should(BeEmpty())
	})

	It("never offers a pod again after its container restarted", func() {
		pool := ns.Pool(poolOf(1))
		busy, _ := startBusy(kit.On(pool, ""))
		kubelet.Kill(busy.Status.PodUID, "OOMKilled")
		Expect(ns.Await(busy)).To(kit.HaveVerdict(v1alpha1.ReasonOOMKilled))
		Expect(ns.Run(kit.On(pool, "true")).Status.PodName).NotTo(Equal(busy.Status.PodName))
		eventuallyGone(ns.Pod(busy.Status.PodName))
	})

	DescribeTable("says why its pods cannot start, to waiting runs too",
		func(image, cause string) {
			pool := kit.Add(ns, &v1alpha1.CommandPool{Spec: v1alpha1.CommandPoolSpec{Runner: kit.Image(image)}})
			Eventually(kit.Latest(ns, pool)).Should(kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonPending, image, cause))
			Eventually(kit.Latest(ns, ns.Start(kit.On(pool, "true")))).Should(kit.HaveVerdict(v1alpha1.ReasonPending, cause))
		},
		Entry("an image that cannot be pulled", standin.AbsentImage, "ErrImagePull"),
		Entry("a container that crashes", standin.CrashingImage, "exec format error"),
	)
})
