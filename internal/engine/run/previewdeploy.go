package run

import (
	"context"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file shows the parts of a deployment that are no apply, and lets its dry runs count on each other.

// Changing are the objects that dry runs have found they would write.
type Changing []*bundle.Object

// Changing returns the run's.
func (r *Run) Changing() (objects Changing) {
	for _, s := range r.all {
		if s.Outcome.IsChange() {
			objects = append(objects, s.manifest)
		}
	}
	return objects
}

// containers are those that other objects can be in, or of.
func (c Changing) containers() []*bundle.Object {
	return slices.DeleteFunc(slices.Clone(c), func(o *bundle.Object) bool { return o.GroupKind() != kinds.Namespace && o.GroupKind() != kinds.CRD })
}

// Lists returns what the run would hold, changed or not.
func (r *Run) Lists() (ids []object.ID) {
	for _, s := range r.all {
		ids = append(ids, s.ID())
	}
	return ids
}

// PreviewDeletion shows the deletion of a whole set. The report is never nil.
func (c Cluster) PreviewDeletion(ctx context.Context, deletion prune.Deletion) (_ *object.Report, p Preview, err error) {
	r := c.newRun(Request{Plan: &bundle.Plan{}, Phase: object.Base})
	r.pruned, err = deletion.Try(ctx)
	r.previewUninstalls(ctx, &p)
	return &object.Report{Removals: finding.Entries(r.pruned), Warnings: finding.Warnings(r.pruned)}, p, err
}

// PreviewPatch shows a live object beside its content after a patch, masked as in any diff.
func (c Cluster) PreviewPatch(ctx context.Context, ref object.Ref, live *kube.Live, after map[string]any, masksAll bool) object.Change {
	r, o, before := c.newRun(Request{Plan: &bundle.Plan{}}), &bundle.Object{Ref: ref, JSON: []byte("{}")}, apply.Content(live)
	r.engine = &apply.Engine{Others: (&inventory.Stored{Record: &inventory.Record{}}).Others(c.Client)}
	for _, body := range []map[string]any{before, after} {
		hideMarks(body, true, true)
	}
	secrets := r.secretsIn(ctx, ref.ID(), live)
	if masksAll {
		secrets = mask.Everything
	}
	masking{old: secrets, next: secrets, reveals: func(string) bool { return false }}.maskObject(o, before, after)
	return object.Change{Entry: object.Entry{Ref: ref, Phase: object.Base, Outcome: object.Updated}, Before: asYAML(before), After: asYAML(after)}
}
