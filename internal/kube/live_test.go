package kube

import (
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
)

func TestAPackedObjectAnswersAsBefore(t *testing.T) {
	const managed = `"managedFields":[{"manager":"a","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{}}},{"manager":"b"}]`
	for name, raw := range map[string]string{
		"plain":                         `{"metadata":{"name":"a",` + managed + `},"spec":{"replicas":1}}`,
		"without managers":              `{"metadata":{"name":"a"},"spec":{"replicas":1}}`,
		"whose data repeats its fields": `{"copy":{"fieldsV1":{"f:spec":{}}},"metadata":{"name":"a",` + managed + `}}`,
	} {
		plain, err := newLive(Deployments.Kind, []byte(raw), true)
		if err != nil {
			t.Fatal(err)
		}
		packed, _ := newLive(Deployments.Kind, []byte(raw), true)
		packed.pack()
		for range 2 {
			if diff := cmp.Diff(plain.Object(), packed.Object()) + cmp.Diff(plain.ManagedFields, fieldset.Unpacked(packed.ManagedFields...)); diff != "" {
				t.Errorf("%s: -plain +packed:\n%s", name, diff)
			}
			runtime.GC() // which takes the decoded object
		}
	}
}
