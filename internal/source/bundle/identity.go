package bundle

import (
	"cmp"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eksapply/eksapply/pkg/object"
)

// Identify returns the name of a manifest, and tidies its spelling in body.
func Identify(body *unstructured.Unstructured, defaultNamespace string) (object.Ref, error) {
	ref := object.Ref{
		APIVersion: strings.TrimSpace(body.GetAPIVersion()),
		Kind:       strings.TrimSpace(body.GetKind()),
		Namespace:  cmp.Or(strings.TrimSpace(body.GetNamespace()), defaultNamespace),
		Name:       strings.TrimSpace(body.GetName()),
	}
	if value, _, _ := unstructured.NestedFieldNoCopy(body.Object, "metadata", "namespace"); value != nil {
		if _, isText := value.(string); !isText {
			return ref, badField("metadata.namespace", "must be text")
		}
	}
	if err := CheckRef(ref, "metadata."); err != nil {
		return ref, err
	}
	body.SetAPIVersion(ref.APIVersion)
	body.SetKind(ref.Kind)
	body.SetNamespace(ref.Namespace)
	body.SetName(ref.Name)
	return ref, nil
}

var apiVersionForm = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*/)?[a-z][a-z0-9-]*$`)

// CheckRef makes sure that a reference is whole, and that each part of it can
// be one segment of a URL. namePrefix is the path above its name and namespace.
func CheckRef(ref object.Ref, namePrefix string) error {
	switch {
	case ref.APIVersion == "":
		return badField("apiVersion", "is missing")
	case !apiVersionForm.MatchString(ref.APIVersion):
		return badField("apiVersion", "%q must look like v1 or apps/v1", ref.APIVersion)
	case ref.Kind == "":
		return badField("kind", "is missing")
	case ref.Name == "":
		return badField(namePrefix+"name", "is missing")
	case ref.Name == "." || ref.Name == ".." || strings.ContainsAny(ref.Name, "/%\r\n"):
		return badField(namePrefix+"name", "%q may not be . or .., nor hold /, %% or a line end", ref.Name)
	case ref.Namespace != "":
		return checkNamespace(namePrefix+"namespace", ref.Namespace)
	}
	return nil
}

func checkNamespace(field, name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return badField(field, "%q must be at most 63 lower-case letters, digits and dashes", name)
	}
	return nil
}
