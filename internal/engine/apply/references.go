package apply

import (
	"bytes"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

var ownerReferences, volumeName = fieldset.Path("metadata", "ownerReferences"), fieldset.Path("spec", "volumeName")

// findForeignReferences finds what an export says of objects in the cluster that it came from.
// Only this cluster can tell those from references that are meant.
func (a *attempt) findForeignReferences(ctx context.Context) error {
	if err := a.findForeignOwners(ctx); err != nil {
		return err
	}
	return a.findForeignVolume(ctx)
}

// findForeignOwners keeps the garbage collector from deleting the object for an owner that is not there.
func (a *attempt) findForeignOwners(ctx context.Context) error {
	if !bytes.Contains(a.JSON, []byte(`"ownerReferences"`)) {
		return nil
	}
	for _, ref := range a.Body().GetOwnerReferences() {
		if ref.UID == "" || ref.Name == "" {
			continue // the server names that fault
		}
		switch owner, err := a.Client.Owner(ctx, a.Namespace, ref); {
		case err != nil && !kube.IsForbidden(err) && object.ClassOf(err) != object.InvalidInput:
			return err
		case owner == nil && (err == nil || a.Exported):
			a.foreign = append(a.foreign, append(ownerReferences.Copy(), fieldset.Item(map[string]any{"uid": string(ref.UID)}, "uid")))
			a.warn("its owner %s %s with uid %s is not in this cluster, so the reference was left out: remove it from the manifest", ref.Kind, ref.Name, ref.UID)
		}
	}
	return nil
}

// findForeignVolume keeps a claim from waiting for ever for the volume that it was bound to elsewhere.
func (a *attempt) findForeignVolume(ctx context.Context) error {
	if a.GroupKind() != kinds.Claim || !a.BoundByServer {
		return nil
	}
	name, _ := fieldset.Get(a.Body().Object, volumeName).(string)
	if name == "" || a.Live != nil && a.Live.Text("spec", "volumeName") == name {
		return nil
	}
	if a.Live == nil {
		if volume, err := a.Client.GetMetadata(ctx, kube.Volumes.At("", name)); volume != nil || kube.IsForbidden(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	a.foreign = append(a.foreign, volumeName)
	a.warn("it was exported while bound to the volume %s, which is not its volume here, so volumeName was left out", name)
	return nil
}

func (a *attempt) dropForeign(body *unstructured.Unstructured) {
	for _, path := range a.foreign {
		fieldset.Remove(body.Object, path)
	}
	if items, isList := fieldset.Get(body.Object, ownerReferences).([]any); isList && len(items) == 0 && len(a.foreign) > 0 {
		fieldset.Remove(body.Object, ownerReferences)
	}
}
