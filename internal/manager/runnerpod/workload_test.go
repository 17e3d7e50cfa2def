package runnerpod_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

var _ = Describe("a workload's pod", func() {
	var request runnerpod.Request
	BeforeEach(func() {
		request = runnerpod.Request{Workload: &v1alpha1.Workload{}, Source: &runnerpod.Source{Kind: "StatefulSet", Name: "shop", Template: new(parse[corev1.PodTemplateSpec](`
metadata:
  labels: {app: shop, controller-uid: u, batch.kubernetes.io/controller-uid: u, job-name: j}
  annotations: {kubectl.kubernetes.io/default-container: web, container.apparmor.security.beta.kubernetes.io/worker: runtime/default}
spec:
  activeDeadlineSeconds: 5
  shareProcessNamespace: true
  securityContext: {runAsUser: 999}
  initContainers:
    - {name: migrate, volumeMounts: [{name: scripts, mountPath: /s}]}
    - {name: proxy, restartPolicy: Always, ports: [{containerPort: 1, hostPort: 1}], volumeMounts: [{name: key, mountPath: /k}]}
  containers:
    - {name: worker, image: worker, volumeMounts: [{name: data, mountPath: /data}]}
    - name: web
      image: web
      env: [{name: MEMORY, valueFrom: {resourceFieldRef: {containerName: worker, resource: limits.memory}}}]
      ports: [{containerPort: 80, hostPort: 80}]
      lifecycle: {preStop: {sleep: {seconds: 30}}}
      readinessProbe: {tcpSocket: {port: 80}}
      volumeMounts: [{name: uploads, mountPath: /u}]
  volumes: [{name: scripts}, {name: key}, {name: uploads, persistentVolumeClaim: {claimName: uploads}}]`))}}
		request.Source.Claims = parse[[]corev1.PersistentVolumeClaim]("[{metadata: {name: data}}]")
	})
	named := func(name string) OmegaMatcher { return HaveField("Name", name) }

	It("has one container and the sidecars, and takes no part in the application", func() {
		before := request.Source.Template.DeepCopy()
		pod, err := runnerpod.Builder{}.Build(request)
		Expect(err).NotTo(HaveOccurred())
		Expect(request.Source.Template).To(Equal(before))
		Expect(pod.Spec.Containers).To(ConsistOf(And(HaveField("Image", "web"), HaveField("Ports", BeEmpty()), HaveField("Lifecycle", BeNil()),
			HaveField("VolumeMounts", Not(ContainElement(HaveField("MountPath", "/etc/passwd")))))))
		Expect(pod.Spec.InitContainers).To(HaveExactElements(named(runnerpod.InstallerName), named(runnerpod.SeederName),
			And(named("proxy"), HaveField("Ports", ConsistOf(HaveField("HostPort", BeZero()))))))
		Expect(pod.Spec.Volumes).To(And(ContainElements(named("key"), named("uploads")), Not(ContainElement(named("scripts")))))
		Expect(pod.Spec).To(And(HaveField("ReadinessGates", HaveLen(1)), HaveField("ActiveDeadlineSeconds", BeNil()), HaveField("AutomountServiceAccountToken", BeNil())))
		Expect(pod.Spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution).To(
			ConsistOf(HaveField("PodAffinityTerm.LabelSelector.MatchLabels", map[string]string{"app": "shop"})))
		Expect(pod.Labels).To(And(HaveKeyWithValue("app", "shop"), HaveKeyWithValue(runnerpod.NetworkLabel, "Cluster"), Not(HaveKey(MatchRegexp("controller-uid|job-name")))))
		Expect(pod.Annotations).NotTo(HaveKey(ContainSubstring("apparmor")))
		Expect(pod.Spec.Containers[0].Env[0].ValueFrom.ResourceFieldRef.ContainerName).To(Equal("web"))
		Expect(pod.OwnerReferences).To(ConsistOf(HaveField("Controller", HaveValue(BeTrue()))))
	})

	It("is confined with another image", func() {
		request.Runner.Image = "other"
		Expect(runnerpod.Builder{}.Build(request)).To(HaveField("Spec.Containers", ConsistOf(
			And(HaveField("Image", "other"), HaveField("SecurityContext.AllowPrivilegeEscalation", HaveValue(BeFalse()))))))
	})

	DescribeTable("is refused by name",
		func(container, cause string) {
			request.Workload.Container = container
			Expect(runnerpod.Builder{}.Build(request)).Error().To(And(Satisfy(obstacle.IsRefused), MatchError(ContainSubstring(cause))))
		},
		Entry("a replica's own volume", "worker", `the StatefulSet "shop" mounts "data" from its volumeClaimTemplates`),
		Entry("a container that it lacks", "absent", `no container "absent" to run in: it has worker, web`),
	)
})
