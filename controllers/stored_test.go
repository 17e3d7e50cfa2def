package controllers_test

import (
	"encoding/json"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// What a release stored must open whole in every later one. Add to testdata, and never change it.
var _ = Describe("what an earlier release stored", func() {
	BeforeEach(newNamespace)

	It("passes whole through the schema and the Go types", func(ctx SpecContext) {
		files, err := filepath.Glob("testdata/stored-*.json")
		Expect(files, err).NotTo(BeEmpty())
		for _, file := range files {
			content, err := os.ReadFile(file)
			Expect(err).NotTo(HaveOccurred())
			var stored unstructured.UnstructuredList
			Expect(json.Unmarshal(content, &stored)).To(Succeed())
			Expect(stored.Items).NotTo(BeEmpty())
			for _, original := range stored.Items {
				object := original.DeepCopy()
				object.SetNamespace(ns.Name)
				Expect(ns.Create(ctx, object)).To(Succeed())
				object.Object["status"] = original.DeepCopy().Object["status"]
				Expect(ns.Status().Update(ctx, object)).To(Succeed())

				typed, err := ns.Scheme().New(object.GroupVersionKind())
				Expect(err).NotTo(HaveOccurred())
				Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)).To(Succeed())
				Expect(runtime.DefaultUnstructuredConverter.ToUnstructured(typed)).To(And(
					HaveKeyWithValue("spec", original.Object["spec"]), HaveKeyWithValue("status", original.Object["status"])))
			}
		}
	})

	It("is found on the same claim, in the same directories", func() {
		Expect(runnerpod.Owner{Name: "dev.1", UID: "uid"}.ChildName()).To(Equal("dev-1-17b788a70e"))
		Expect([]string{podlayout.WorkspaceSubPath, podlayout.HomeSubPath}).To(Equal([]string{"workspace", "home"}))
	})
})
