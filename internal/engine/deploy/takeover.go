package deploy

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
)

// Takeover is an object that exists, and that must be marked before Helm takes it for a member.
type Takeover struct {
	Found
	ownership.Admission
}

// TakeOver gives objects to a release. What a manifest applied becomes Helm's, and so goes if the chart lacks it.
func (e *Engine) TakeOver(ctx context.Context, c *Change, takeovers []Takeover) error {
	return parallel.Each(takeovers, func(t Takeover) error {
		for pauses := kube.NewBackoff(); ; {
			_, err := kube.Writer{Client: e.Client, Manager: marks.Keeper}.Merge(ctx, t.At, t.patch(c))
			if err == nil || kube.IsNotFound(err) {
				return nil
			}
			if !kube.IsConflict(err) || pauses.Steps == 0 || kube.Sleep(ctx, pauses.Step()) != nil {
				return fmt.Errorf("%s: %w", t.Ref, err)
			}
			fresh, err := e.Client.GetMetadata(ctx, t.At) // a controller has written its status
			if err != nil || fresh == nil || fresh.UID != t.Live.UID {
				return err // Helm refuses a stranger
			}
			t.Live = fresh
		}
	})
}

func (t Takeover) patch(c *Change) map[string]any {
	annotations := map[string]any{}
	metadata := map[string]any{"resourceVersion": t.Live.ResourceVersion, "annotations": annotations}
	if t.Inherited {
		annotations[marks.Inherited] = "true"
	}
	if t.TakesOver {
		annotations[marks.ReleaseName], annotations[marks.ReleaseNamespace] = c.Name, c.Namespace
		annotations[marks.Origin], annotations[marks.Holder], annotations[marks.HandedOn] = nil, nil, nil
		metadata["labels"] = map[string]any{marks.ManagedBy: "Helm"}
		owners := fieldset.Parse(t.Live.ManagedFields)
		applied := owners.Take(func(m fieldset.Manager, path fieldpath.Path) bool {
			return m.Name == marks.OwnerManager && m.APIVersion == t.APIVersion && !t.outlivesManifest(path)
		})
		if !applied.Empty() {
			helm := fieldset.Manager{Name: marks.HelmManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: t.APIVersion}
			metadata["managedFields"] = owners.Give(helm, applied).Entries()
		}
	}
	return map[string]any{"metadata": metadata}
}

// outlivesManifest reports the scale, and the annotations that protect the object.
func (t Takeover) outlivesManifest(path fieldpath.Path) bool {
	names := fieldset.Names(path)
	return fieldset.Under(path, fieldset.Path("spec", "replicas")) ||
		len(names) == 3 && names[1] == "annotations" && t.Live.Marks().Protects(names[2])
}
