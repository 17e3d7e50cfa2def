package runnerpod_test

import (
	"cmp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

var usual = runnerpod.Builder{}

var _ = BeforeEach(func() {
	usual.Defaults = parse[v1alpha1.Resources]("{requests: {cpu: 10m, memory: 128Mi}, limits: {cpu: 2, memory: 1Gi, ephemeral-storage: 10Gi}}")
})

func requestFor(runner, template string, allowRoot bool) runnerpod.Request {
	namespace := &corev1.Namespace{}
	if allowRoot {
		namespace.Labels = map[string]string{v1alpha1.AllowRootLabel: "true"}
	}
	request := runnerpod.Request{Owner: runnerpod.Owner{Role: runnerpod.RoleRun}, Runner: parse[v1alpha1.Runner](runner), Namespace: runnerpod.NamespaceOf(namespace)}
	if template != "" {
		request.Source = &runnerpod.Source{Template: &corev1.PodTemplateSpec{Spec: parse[corev1.PodSpec](template)}}
	}
	return request
}

func beRefused(cause string) OmegaMatcher {
	return And(MatchError(obstacle.IsRefused, "IsRefused"), MatchError(ContainSubstring(cause)))
}

const (
	plain        = "containers: [{name: a, image: own}]"
	asRoot       = "containers: [{name: a, image: own, securityContext: {runAsUser: 0}}]"
	as7          = "{securityContext: {runAsUser: 7}, containers: [{name: a, image: own, securityContext: {privileged: true}}]}"
	imagesOwnUID = -1
)

var _ = DescribeTable("a pod's user",
	func(runner, template string, allowRoot bool, uid int, confined, needsLabel bool) {
		pod, err := usual.Build(requestFor(runner, template, allowRoot))
		Expect(err).NotTo(HaveOccurred())
		for _, container := range []corev1.Container{pod.Spec.Containers[0], pod.Spec.InitContainers[1]} {
			own := cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
			Expect(ptr.Deref(cmp.Or(own.RunAsUser, cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{}).RunAsUser), imagesOwnUID)).To(BeEquivalentTo(uid))
			Expect(ptr.Deref(own.RunAsNonRoot, false) && !ptr.Deref(own.AllowPrivilegeEscalation, true) && own.Privileged == nil).To(Equal(confined))
		}
		Expect(runnerpod.MayBeRoot(pod)).To(Equal(needsLabel))
	},
	Entry("is not root for the label alone", "{image: a}", "", true, 65532, true, false),
	Entry("is a number", "{image: a, runAs: '1000:50'}", "", true, 1000, true, false),
	Entry("is the image's, if that is not root", "{image: a, runAs: image}", "", false, imagesOwnUID, true, false),
	Entry("is the image's, with the label", "{image: a, runAs: image}", "", true, imagesOwnUID, false, true),
	Entry("is root for a name", "{image: a, runAs: app}", "", true, 0, false, true),
	Entry("is root for 0", "{image: a, runAs: '0'}", "", true, 0, false, true),
	Entry("is a template's own", "{}", asRoot, false, 0, false, false),
	Entry("is a number where a template sets none", "{runAs: '5'}", plain, false, 5, false, false),
	Entry("is as it would be alone, for another image in a template", "{image: a}", plain, false, 65532, true, false),
	Entry("is the template's, without its privileges, for another image", "{image: a}", as7, false, 7, true, false),
	Entry("is the template's, with them, given the label", "{image: a}", as7, true, 7, false, true),
)

var _ = DescribeTable("a memory limit that lacks its unit is refused",
	func(limit string) {
		Expect(usual.Build(requestFor("{image: a, resources: {limits: {memory: "+limit+"}}}", "", false))).Error().To(beRefused("as in 512Mi"))
	},
	Entry(nil, "512"), Entry(nil, "512m"),
)

var _ = DescribeTable("a pod's user is refused",
	func(runner, template string, allowRoot bool, cause string) {
		Expect(usual.Build(requestFor(runner, template, allowRoot))).Error().To(beRefused(cause))
	},
	Entry(nil, "{image: a, runAs: root}", "", false, v1alpha1.AllowRootLabel),
	Entry(nil, "{image: a, runAs: '00:5'}", "", false, v1alpha1.AllowRootLabel),
	Entry(nil, "{image: a, runAs: app}", "", false, v1alpha1.AllowRootLabel),
	Entry(nil, "{runAs: root}", plain, false, v1alpha1.AllowRootLabel),
	Entry(nil, "{image: a}", asRoot, false, v1alpha1.AllowRootLabel),
	Entry(nil, "{runAs: root}", as7, true, "cannot override"),
	Entry(nil, "{runAs: image}", as7, true, "cannot override"),
	Entry(nil, "{image: a, runAs: '4294967296'}", "", true, "out of range"),
)

var _ = It("fills in only the resources that a template leaves open", func() {
	pod, err := usual.Build(requestFor("{resources: {limits: {cpu: 4, memory: 9Gi}}}", "containers: [{resources: {limits: {memory: 1Gi}}}]", false))
	Expect(err).NotTo(HaveOccurred())
	Expect(yaml.Marshal(pod.Spec.Containers[0].Resources)).To(MatchYAML(`{requests: {cpu: 10m}, limits: {cpu: "4", memory: 1Gi}}`))
})

var _ = Describe("kept paths", func() {
	keeping := func(template string, paths ...string) (*corev1.Pod, error) {
		request := requestFor("{image: a}", template, false)
		request.KeepPaths, request.ClaimName = paths, "claim"
		return usual.Build(request)
	}

	It("get a part of the claim each, under names that never change, unless one lies in another", func() {
		pod, err := keeping("", "/app/sub", "/app/", "/workspace/x", "/apple", "/tmp")
		Expect(err).NotTo(HaveOccurred())
		kept := map[string]string{}
		for _, mount := range pod.Spec.Containers[0].VolumeMounts {
			if mount.Name == "commandrun-files" {
				kept[mount.MountPath] = mount.SubPath
			}
		}
		Expect(kept).To(And(HaveLen(6), HaveKeyWithValue("/workspace", "workspace"), HaveKeyWithValue("/.run/logs", "logs"), HaveKeyWithValue("/app", "kept-f53b52ad6d"), HaveKey("/apple"), HaveKey("/tmp")))
	})

	DescribeTable("are refused",
		func(template, path string) { Expect(keeping(template, path)).Error().To(beRefused("cannot be kept")) },
		Entry(nil, "", "/app/.."), Entry(nil, "", "/proc/1"), Entry(nil, "", "/.commandrun"),
		Entry("on a volume that does not last", "{volumes: [{name: v, emptyDir: {}}], containers: [{volumeMounts: [{name: v, mountPath: /app}]}]}", "/app/data"),
	)
})

var _ = Describe("a hastened pod", func() {
	quota := []corev1.ResourceQuota{{}}
	BeforeEach(func() {
		quota[0].Spec = parse[corev1.ResourceQuotaSpec]("hard: {limits.cpu: 2, limits.memory: 1Gi, limits.ephemeral-storage: 10Gi}")
	})
	hasten := func(runner string, quotas []corev1.ResourceQuota) *corev1.Pod {
		built, err := usual.Build(requestFor(runner, "", false))
		Expect(err).NotTo(HaveOccurred())
		return runnerpod.Hasten(built, quotas)
	}

	It("has no init container, gives only its installer a token, and counts no more against a quota", func() {
		pod := hasten("{image: a}", quota)
		runnerpod.Announce(pod, runnerpod.Announcing{})
		Expect(pod.Spec.InitContainers).To(BeEmpty())
		total := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
		add := func(sum, part corev1.ResourceList) {
			for name, amount := range part {
				amount.Add(sum[name])
				sum[name] = amount
			}
		}
		for _, container := range pod.Spec.Containers {
			add(total.Requests, container.Resources.Requests)
			add(total.Limits, container.Resources.Limits)
			if container.Name != runnerpod.InstallerName {
				Expect(container.VolumeMounts).NotTo(ContainElement(HaveField("Name", "commandrun-announce")))
				Expect(container.Resources.Limits.Memory().IsZero()).To(BeFalse())
			}
		}
		Expect(yaml.Marshal(total)).To(MatchYAML(`{requests: {cpu: 10m, memory: 128Mi, ephemeral-storage: "0"}, limits: {cpu: "2", memory: 1Gi, ephemeral-storage: 10Gi}}`))
	})

	It("is not made where it would cost the commands much memory, or the pod its class", func() {
		Expect(hasten("{image: a, resources: {limits: {memory: 256Mi}}}", quota)).To(BeNil())
		Expect(hasten("{image: a, resources: {limits: {memory: 256Mi}}}", nil)).NotTo(BeNil())
		Expect(hasten("{image: a, resources: {requests: {cpu: 2, memory: 1Gi}}}", nil)).To(BeNil())
	})

	DescribeTable("whose container has ended",
		func(seeder string, hasFailed, needsRemaking bool) {
			pod := hasten("{image: a}", nil)
			pod.Status = parse[corev1.PodStatus](`containerStatuses: [{name: commandrun-seed, state: ` + seeder + `},
  {name: command, state: {terminated: {exitCode: 1, finishedAt: "2026-01-01T00:00:05Z"}}}]`)
			Expect([]bool{runnerpod.Failure(pod) != "", runnerpod.NeedsRemaking(pod)}).To(Equal([]bool{hasFailed, needsRemaking}))
		},
		Entry("waits while the seeder's image is pulled again", "{waiting: {reason: ImagePullBackOff}}", false, false),
		Entry("is made again once the seeder has run", `{terminated: {exitCode: 0, startedAt: "2026-01-01T00:00:15Z"}}`, false, true),
		Entry("has failed if the seeder came first", `{terminated: {exitCode: 0, startedAt: "2026-01-01T00:00:05Z"}}`, true, false),
		Entry("has failed if the seeder has", `{terminated: {exitCode: 1, startedAt: "2026-01-01T00:00:15Z"}}`, true, false),
	)
})
