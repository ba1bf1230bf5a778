package cdk

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Patch is a KubernetesPatch.
type Patch struct {
	Target
	Type           types.PatchType
	Apply, Restore json.RawMessage
}

// PatchTypes has the types by kubectl's names for them.
var PatchTypes = map[string]types.PatchType{"json": types.JSONPatchType, "merge": types.MergePatchType, "strategic": types.StrategicMergePatchType}

const patchManager = marks.OwnerManager + "-patch"

func (p Patch) serve(ctx context.Context, j job) (*object.Report, error) {
	at, err := p.locate(ctx, j.Client)
	if j.Type == Delete {
		return p.restore(ctx, j, at, err)
	}
	if err != nil {
		return nil, err
	}
	if err := p.send(ctx, j, at, p.Apply); err != nil {
		return nil, err
	}
	report := &object.Report{}
	if err := p.enlist(ctx, j, at); err != nil {
		report.Warnings = append(report.Warnings, "the patch is not recorded, so a rename of its resource would restore the object: "+err.Error())
	}
	return report, nil
}

func (p Patch) restore(ctx context.Context, j job, at kube.Address, unlocated error) (*object.Report, error) {
	report := &object.Report{}
	err := unlocated
	if heir := p.heir(ctx, j, at); heir != "" {
		report.Warnings = append(report.Warnings, fmt.Sprintf("%s is not restored yet, since %s has the same restore patch", at.Ref(), heir))
	} else if err == nil && !slices.Contains([]string{"{}", "[]"}, strings.TrimSpace(string(p.Restore))) {
		err = p.send(ctx, j, at, p.Restore)
	}
	if kube.IsNotFound(err) || errors.Is(err, kube.ErrNotServed) {
		report.Warnings, err = append(report.Warnings, "there is nothing to restore: "+err.Error()), nil
	}
	if err != nil {
		return report, err
	}
	if err := j.dropRecord(ctx); err != nil {
		report.Warnings = append(report.Warnings, "the patch's record is left: "+err.Error())
	}
	return report, nil
}

func (p Patch) send(ctx context.Context, j job, at kube.Address, patch json.RawMessage) error {
	_, err := kube.Writer{Client: j.Client, Manager: patchManager, Lenient: true}.Patch(ctx, at, p.Type, patch)
	switch {
	case kube.Fault(err).Code == http.StatusUnsupportedMediaType:
		return object.InvalidInput.Errorf("a custom resource takes no strategic merge patch: set patchType to MERGE or JSON [%s]", at.Ref())
	case kube.IsNotFound(err):
		return fmt.Errorf("%w: check resourceName and resourceNamespace, or make the patch depend on what creates the object [%s]", err, at.Ref())
	case err != nil:
		return fmt.Errorf("%w [%s]", err, at.Ref())
	}
	j.Tell(object.Entry{Ref: at.Ref(), Outcome: object.Updated})
	return nil
}

// enlist records which restore patch the resource owes. Being released, the entry keeps no set from deleting the object.
func (p Patch) enlist(ctx context.Context, j job, at kube.Address) error {
	entries := []inventory.Entry{{Ref: at.Ref(), Phase: object.Base, Role: inventory.Patcher, Released: true, Inherited: true, Manifest: p.digest()}}
	record, err := inventory.ReadToWrite(ctx, j.Client, j.set(), false)
	if err != nil || slices.Equal(record.Entries, entries) {
		return err
	}
	record.Entries = entries
	return j.save(ctx, record)
}

// heir returns another resource of the stack that owes the object the same restore patch, as after a rename, or "".
func (p Patch) heir(ctx context.Context, j job, at kube.Address) string {
	record := &inventory.Stored{Record: &inventory.Record{}, Set: j.set()}
	listings, _ := record.Others(j.Client).All(ctx, at.Ref().ID(), nil) // without the right to records, there are none
	for _, other := range listings {
		if j.isOfSameStack(other) && other.Manifest == p.digest() {
			return strings.TrimPrefix(other.Set, j.Stack+"/")
		}
	}
	return ""
}

func (p Patch) digest() string {
	sum := sha256.Sum256(append([]byte(p.Type), p.Restore...))
	return fmt.Sprintf("%x", sum[:9])
}
