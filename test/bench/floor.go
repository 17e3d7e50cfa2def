package main

import (
	"context"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const floorName = "3 API writes"

// floor is a resource with no schema and no controller. Writing it three times, as a run is written,
// is the least that any recorded command can cost.
type floor struct {
	bench      *bench
	version    schema.GroupVersion
	definition *apiextensionsv1.CustomResourceDefinition
	resource   dynamic.ResourceInterface
}

func newFloor(b *bench) (*floor, error) {
	if err := apiextensionsv1.AddToScheme(scheme.Scheme); err != nil {
		return nil, err
	}
	resources, err := dynamic.NewForConfig(b.config)
	if err != nil {
		return nil, err
	}
	version := schema.GroupVersion{Group: b.namespace + ".commandrun.test", Version: "v1"}
	return &floor{b, version, floorDefinition(version), resources.Resource(version.WithResource("floors")).Namespace(b.namespace)}, nil
}

func floorDefinition(version schema.GroupVersion) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		Name: "floors." + version.Group,
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: version.Group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "floors", Kind: "Floor"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version.Version, Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}

func (f *floor) define(ctx context.Context) error {
	if err := f.bench.objects.Create(ctx, f.definition); err != nil {
		return err
	}
	return await(ctx, f.definition.Name, func(ctx context.Context) (bool, error) {
		err := f.threeWrites("")(ctx)
		return err == nil, client.IgnoreNotFound(err)
	})
}

func (f *floor) undefine(ctx context.Context) error {
	return client.IgnoreNotFound(f.bench.objects.Delete(ctx, f.definition))
}

// threeWrites creates an object, binds it and stores output in it.
func (f *floor) threeWrites(output string) action {
	return func(ctx context.Context) error {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(f.version.WithKind("Floor"))
		object.SetName(f.bench.newMeta("floor").Name)
		object, err := f.resource.Create(ctx, object, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		for _, field := range [][2]string{{"binding", "agent"}, {"stdout", output}} {
			if err := unstructured.SetNestedField(object.Object, field[1], "status", field[0]); err != nil {
				return err
			}
			if object, err = f.resource.UpdateStatus(ctx, object, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		stored, _, err := unstructured.NestedString(object.Object, "status", "stdout")
		if err != nil {
			return err
		}
		return expectText(stored, output)
	}
}
