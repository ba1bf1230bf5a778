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
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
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

func (p Patch) serve(ctx context.Context, j job) (*object.Report, error) {
	var refs []object.Ref
	if at, err := p.locate(ctx, j.Client); err == nil {
		refs = append(refs, at.Ref())
	}
	return j.serveWithRecord(ctx, refs, p.work)
}

func (p Patch) work(ctx context.Context, j job) (*object.Report, error) {
	record, delivery, unrecorded := j.readRecord(ctx) // CDK's patch needs no right to Secrets, so neither does this
	switch {
	case unrecorded != nil && !kube.IsForbidden(unrecorded):
		return nil, unrecorded
	case delivery == inventory.Overtaken && j.Type != Delete:
		return nil, run.ErrOvertaken
	case delivery != inventory.Due:
		return nil, nil
	}
	at, err := p.locate(ctx, j.Client)
	if j.Type == Delete {
		return p.restore(ctx, j, at, err)
	}
	var before, after *kube.Live
	if err == nil {
		before, _ = j.Client.Get(ctx, at) // the patch says what is wrong
		after, err = p.send(ctx, j, at, p.Apply)
	}
	if unrecorded == nil && (err == nil || j.Type == Update) { // no Delete follows a failed Create
		unrecorded = p.enlist(ctx, j, record, at, before, after)
	}
	if err != nil || unrecorded == nil {
		return nil, err
	}
	return &object.Report{Warnings: []string{"the patch is not recorded, so a rename of its resource would restore the object: " + unrecorded.Error()}}, nil
}

func (p Patch) restore(ctx context.Context, j job, at kube.Address, unlocated error) (*object.Report, error) {
	report := &object.Report{}
	err := unlocated
	if heir := p.heir(ctx, j, at); heir != "" {
		report.Warnings = append(report.Warnings, fmt.Sprintf("%s is not restored yet, since %s has the same restore patch", at.Ref(), heir))
	} else if err == nil && !slices.Contains([]string{"{}", "[]"}, strings.TrimSpace(string(p.Restore))) {
		_, err = p.send(ctx, j, at, p.Restore)
	}
	if kube.IsNotFound(err) || errors.Is(err, kube.ErrNotServed) {
		report.Warnings, err = append(report.Warnings, "there is nothing to restore: "+err.Error()), nil
	}
	if err != nil {
		return report, err
	}
	deletion := j.deletion()
	deletion.KeepObjects = true
	if _, err := deletion.Run(ctx); err != nil {
		report.Warnings = append(report.Warnings, "the patch's record is left: "+err.Error())
	}
	return report, nil
}

func (p Patch) send(ctx context.Context, j job, at kube.Address, patch json.RawMessage) (*kube.Live, error) {
	after, err := kube.Writer{Client: j.Client, Manager: marks.PatchManager, Lenient: true}.Patch(ctx, at, p.Type, patch)
	switch {
	case kube.Fault(err).Code == http.StatusUnsupportedMediaType:
		return nil, object.InvalidInput.Errorf("a custom resource takes no strategic merge patch: set patchType to MERGE or JSON [%s]", at.Ref())
	case kube.IsNotFound(err):
		return nil, fmt.Errorf("%w: check resourceName and resourceNamespace, or make the patch depend on what creates the object [%s]", err, at.Ref())
	case err != nil:
		return nil, fmt.Errorf("%w [%s]", err, at.Ref())
	}
	j.Tell(object.Entry{Ref: at.Ref(), Outcome: object.Updated})
	return after, nil
}

// enlist records the request and, unless that has failed, which restore patch the resource owes and which fields it has removed.
// Being released, the entry keeps no set from deleting the object.
func (p Patch) enlist(ctx context.Context, j job, record *inventory.Stored, at kube.Address, before, after *kube.Live) error {
	if record.Begin(j.ID); after != nil {
		removed := fieldset.Decode(record.Index()[at.Ref().ID()].Removed)
		if before != nil {
			removed = removed.Union(fieldset.Parse(before.ManagedFields).Take(func(_ fieldset.Manager, path fieldpath.Path) bool {
				return fieldset.Has(before.Object().Object, path)
			}))
		}
		removed = fieldset.Where(removed, func(path fieldpath.Path) bool { return !fieldset.Has(after.Object().Object, path) })
		record.Complete(j.ID, j.PhysicalID)
		record.Entries = []inventory.Entry{{
			Ref: at.Ref(), Phase: object.Base, Role: inventory.Patcher, Released: true, Inherited: true, Manifest: p.digest(), Removed: fieldset.Encode(removed),
		}}
	}
	return record.Save(ctx, j.Client)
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
