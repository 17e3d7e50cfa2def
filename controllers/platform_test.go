package controllers_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

// lowerDiskLimits does to each new pod what GKE Autopilot does.
var lowerDiskLimits = intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	if request.Method != http.MethodPost || !strings.HasSuffix(request.URL.Path, "/pods") {
		return next.RoundTrip(request)
	}
	var pod corev1.Pod
	var changed bytes.Buffer
	codec := protobuf.NewSerializer(cluster.Scheme(), cluster.Scheme())
	body, _ := io.ReadAll(request.Body)
	if _, _, err := codec.Decode(body, nil, &pod); err != nil {
		return nil, err
	}
	resources := kit.MainContainer(&pod).Resources
	resources.Limits[corev1.ResourceEphemeralStorage] = resources.Requests[corev1.ResourceEphemeralStorage]
	if err := codec.Encode(&pod, &changed); err != nil {
		return nil, err
	}
	request.Body, request.ContentLength = io.NopCloser(&changed), int64(changed.Len())
	return next.RoundTrip(request)
})

var _ = DescribeTable("a pod keeps its disk limit",
	func(request string, admission ...func(*setup)) {
		disk := func(size string) corev1.ResourceList {
			return corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse(size)}
		}
		newNamespace()
		startManager(append(admission, func(s *setup) {
			s.options.Pods.Defaults = v1alpha1.Resources{Requests: disk("0"), Limits: disk("10Gi")}
		})...)
		ns.Workspace(workspaceSpec{Runner: local})
		ns.Pool(poolOf(1))
		Expect(ns.Pods()).To(And(HaveLen(2), HaveEach(HaveField("Spec.Containers", ContainElement(And(
			HaveField("Resources.Limits", BeComparableTo(disk("10Gi"))), HaveField("Resources.Requests", BeComparableTo(disk(request)))))))))
	},
	Entry("without requesting it", "0"),
	Entry("by requesting it, where admission lowers a limit to the request", "10Gi", lowerDiskLimits),
)
