package apply

import (
	"context"
	"crypto/rand"
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// missingKeys returns a fresh value, in the form of a Secret's data, for each generated key that secret lacks.
func (a *attempt) missingKeys(secret *unstructured.Unstructured) map[string]string {
	values := map[string]string{}
	for _, key := range a.Annotations.GeneratedKeys() {
		if a.GroupKind() == kinds.Secret && !fieldset.Has(secret.Object, fieldset.Path("data", key)) {
			random := make([]byte, 32)
			_, _ = rand.Read(random) // never fails
			values[key] = base64.StdEncoding.EncodeToString([]byte(base64.RawURLEncoding.EncodeToString(random)))
		}
	}
	return values
}

func (a *attempt) addGeneratedKeys(body *unstructured.Unstructured) {
	for key, value := range a.missingKeys(body) {
		_ = unstructured.SetNestedField(body.Object, value, "data", key) // planning made data a mapping
	}
}

// generateMissingKeys pins the version that it saw, so of several racers only one sets a value.
func (a *attempt) generateMissingKeys(ctx context.Context) error {
	values := a.missingKeys(a.result.After.Object())
	if len(values) == 0 {
		return nil
	}
	after, err := a.writer(marks.Keeper).Merge(ctx, a.At, map[string]any{
		"metadata": map[string]any{"resourceVersion": a.result.After.ResourceVersion},
		"data":     values,
	})
	if err == nil {
		a.record(object.Updated, after)
	}
	return err
}
