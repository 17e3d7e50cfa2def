package controllers_test

import (
	"context"
	"fmt"
	"math"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

func definition(ctx context.Context, plural string) *apiextensionsv1.CustomResourceDefinition {
	GinkgoHelper()
	found := &apiextensionsv1.CustomResourceDefinition{}
	Expect(cluster.Get(ctx, client.ObjectKey{Name: plural + ".commandrun.dev"}, found)).To(Succeed())
	return found
}

func eachLeaf(path string, schema apiextensionsv1.JSONSchemaProps, visit func(string, apiextensionsv1.JSONSchemaProps)) {
	switch {
	case schema.Items != nil:
		eachLeaf(path+"[]", *schema.Items.Schema, visit)
	case schema.AdditionalProperties != nil:
		eachLeaf(path+".*", *schema.AdditionalProperties.Schema, visit)
	case schema.Type != "object":
		visit(path, schema)
	}
	for name, property := range schema.Properties {
		eachLeaf(path+"."+name, property, visit)
	}
}

var _ = DescribeTable("whatever the schema accepts in a spec can be decoded",
	func(ctx SpecContext, plural string) {
		eachLeaf(plural, definition(ctx, plural).Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"], func(path string, leaf apiextensionsv1.JSONSchemaProps) {
			switch {
			case leaf.XIntOrString:
				quantities := rapid.StringMatching(leaf.Pattern)
				for seed := range 1000 {
					Expect(resource.ParseQuantity(quantities.Example(seed))).Error().NotTo(HaveOccurred(), path)
				}
			case leaf.Type == "integer":
				Expect(leaf.Minimum).To(HaveValue(BeNumerically(">=", math.MinInt32)), path)
				Expect(leaf.Maximum).To(HaveValue(BeNumerically("<=", math.MaxInt32)), path)
			default:
				Expect(leaf).To(And(HaveField("Type", BeElementOf("string", "boolean")), HaveField("Format", "")), path)
			}
		})
	},
	Entry(nil, "commandruns"), Entry(nil, "commandpools"), Entry(nil, "commandworkspaces"),
)

var _ = It("lets an object that an earlier schema accepted fail alone, and deletes nothing for it", func(ctx SpecContext) {
	newNamespace()
	// lift takes a field's maximum out of the schema until the test ends.
	lift := func(plural, field string) {
		path := "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/" + field + "/maximum"
		patch := func(operation string) error {
			return cluster.Patch(context.Background(), definition(context.Background(), plural), client.RawPatch(types.JSONPatchType, []byte(operation)))
		}
		Expect(patch(`[{"op": "remove", "path": "` + path + `"}]`)).To(Succeed())
		DeferCleanup(patch, `[{"op": "add", "path": "`+path+`", "value": 2147483647}]`)
	}
	lift("commandruns", "ttlSecondsAfterFinished")
	lift("commandworkspaces", "deleteAfterIdleSeconds")
	var broken []*unstructured.Unstructured
	add := func(kind, spec string) {
		Eventually(func() error {
			object, err := create(kind, spec)
			if err == nil {
				broken = append(broken, object)
			}
			return err
		}).Should(Succeed())
	}
	const run = "{image: a, script: 'true', ttlSecondsAfterFinished: 9999999999}"
	add("CommandRun", run)
	add("CommandWorkspace", "{image: a, deleteAfterIdleSeconds: 9999999999}")
	startManager()
	add("CommandRun", run)

	Expect(ns.Run(kit.Spec{Runner: local, Script: "echo fine"})).To(kit.Print("fine\n"))
	for _, object := range broken {
		status := func() (string, error) {
			err := ns.Get(ctx, client.ObjectKeyFromObject(object), object)
			return fmt.Sprint(object.Object["status"]), err
		}
		Eventually(status).Should(And(ContainSubstring("out of range"), ContainSubstring("9999999999"), ContainSubstring("Stalled")))
		Consistently(status).ShouldNot(BeEmpty())
	}
	Expect(ns.Change(broken[1], `{"spec": {"deleteAfterIdleSeconds": 999}}`)).To(Succeed())
	Eventually(ns.Run).WithArguments(kit.Spec{WorkspaceName: v1alpha1.ObjectName(broken[1].GetName()), Script: "echo mended"}).Should(kit.Print("mended\n"))
	for _, object := range broken {
		ns.Remove(object)
	}
})
