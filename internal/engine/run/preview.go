package run

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Preview is what a dry run has found, beside its report. Secret values are masked.
type Preview struct {
	Changes []object.Change
	// Hooks are those that would run, each beside its manifest in the release's last good revision. Their Cause names their events.
	Hooks []object.Change
	// Members would go with the releases that are removed.
	Members  []object.Entry
	Cautions []string
}

// Preview needs Request.Previews.
func (r *Run) Preview(ctx context.Context) (p Preview) {
	for _, listed := range r.listed {
		for _, s := range r.withObjects(listed) {
			if s.Outcome.IsChange() && s.manifest.Release == nil {
				p.Changes = append(p.Changes, r.previewOf(ctx, s))
			} else if s.Outcome.IsChange() {
				r.previewRelease(ctx, s, &p)
			}
		}
	}
	r.previewUninstalls(ctx, &p)
	return p
}

func (r *Run) previewOf(ctx context.Context, s *step) object.Change {
	var before map[string]any
	if s.target.Live != nil {
		before = apply.Content(s.target.Live)
	}
	after := s.target.Body().Object
	if s.tried.After != nil {
		after = apply.Content(s.tried.After)
	} else if before != nil {
		before = appliedPart(s)
	}
	for _, body := range []map[string]any{before, after} {
		hideMarks(body, s.tried.After == nil, s.manifest.LikeKubectl)
	}
	r.maskingOf(s.target.Object, r.secretsIn(ctx, s.ID(), s.target.Live)).maskObject(s.target.Object, before, after)
	return object.Change{Entry: s.Entry, Before: asYAML(before), After: asYAML(after)}
}

// appliedPart returns the live object without its defaults and others' fields. That is
// all that a manifest can be held against, where the server has not shown its result.
func appliedPart(s *step) map[string]any {
	live := apply.Content(s.target.Live)
	applied := fieldset.Parse(s.target.Live.ManagedFields).Named(s.ownership.Manager)
	if applied.Empty() {
		return live
	}
	return fieldset.Extract(live, applied)
}

// hideMarks removes what is no change of the user's. The origin shows an adoption, but only in the server's own result.
// CDK's objects get theirs whenever eksapply first writes them, and repeat themselves in kubectl's annotation.
func hideMarks(body map[string]any, originToo, isCDKs bool) {
	annotations, _ := fieldset.Get(body, fieldset.Path("metadata", "annotations")).(map[string]any)
	maps.DeleteFunc(annotations, func(key string, _ any) bool {
		return key == marks.Holder || key == marks.HandedOn || key == marks.HoldsSecret || (originToo || isCDKs) && key == marks.Origin ||
			isCDKs && key == corev1.LastAppliedConfigAnnotation
	})
	if annotations != nil && len(annotations) == 0 {
		fieldset.Remove(body, fieldset.Path("metadata", "annotations"))
	}
}

func asYAML(body map[string]any) string {
	if body == nil {
		return ""
	}
	text, _ := yaml.Marshal(body) // it came from JSON
	return string(text)
}

// HasOtherPhase reports objects of the plan or of its set that the run does not cover.
func (r *Run) HasOtherPhase() bool {
	return len(r.Plan.In(r.Phase)) < len(r.Plan.Objects) ||
		r.engine != nil && slices.ContainsFunc(r.engine.Record.Entries, func(entry inventory.Entry) bool { return entry.Phase != r.Phase })
}
