package run

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/bundle"
)

// masking hides whatever depends on a secret, on both sides of one diff.
type masking struct {
	// old are the secrets in what is live, and next those in what is planned.
	old, next mask.Fingerprints
	reveals   func(string) bool
}

func (r *Run) maskingOf(o *bundle.Object, old mask.Fingerprints) masking {
	m := masking{old: old, reveals: r.desired.Reveals}
	if want := r.renderingOf(o.Owner.Release.ID()); want != nil && o.Owner.Claim != marks.Shared {
		m.next = want.Secrets
	}
	// Only a chart's revision can say that a value is plain. In any other object, one that a secret has left may stay.
	if r.MasksAll || m.next == nil && (o.HoldsSecretValue || old.IsEverything()) {
		m.next = mask.Everything
	}
	return m
}

func (m masking) isKnown(scalar any) bool {
	text, isText := scalar.(string)
	return m.next.Has(scalar) || !m.old.IsEverything() && m.old.Has(scalar) || isText && m.reveals(text)
}

// sideOf returns the rules for a diff whose planned side is written as planned.
func (m masking) sideOf(planned any, isSensitive bool) mask.Side {
	plain := map[any]bool{}
	mask.EachScalar(planned, func(scalar any) { plain[scalar] = true })
	hides := func(scalar any) bool { return m.isKnown(scalar) || m.old.Has(scalar) && !plain[scalar] }

	// Where a secret may be anywhere, keys still show. But `{password:VALUE}` is a key without a value.
	hidesKey := func(key string) bool {
		return m.reveals(key) || !m.next.IsEverything() && m.isKnown(key) || strings.ContainsAny(key, ":= ") && (hides(key) || isSensitive)
	}
	return mask.Side{Hides: hides, HidesKey: hidesKey, HidesOthers: m.isKnown}
}

// maskObject also hides a Secret's data.
func (m masking) maskObject(o *bundle.Object, before, after map[string]any) {
	rules := m.sideOf(o.Body().Object, o.Sensitive())
	for _, path := range maskablePaths(before, after) {
		side := rules
		if o.GroupKind() == kinds.Secret && slices.Contains([]string{"data", "stringData"}, fieldset.Names(path)[0]) {
			side.Hides = mask.Everything.Has
		}
		maskField(side, path, before, after)
	}
	lastApplied := fieldset.Path("metadata", "annotations", corev1.LastAppliedConfigAnnotation) // which repeats the whole object
	for _, body := range []map[string]any{before, after} {
		if (o.Sensitive() || len(m.old)+len(m.next) > 0) && fieldset.Has(body, lastApplied) {
			fieldset.Put(body, lastApplied, "***", nil)
		}
	}
}

func maskField(rules mask.Side, path fieldpath.Path, before, after map[string]any) {
	from, to := rules, rules
	from.Value, to.Value = fieldset.Get(before, path), fieldset.Get(after, path)
	if from.Value != nil {
		fieldset.Put(before, path, from.Masked(to, "*** (before)"), nil)
	}
	if to.Value != nil {
		fieldset.Put(after, path, to.Masked(from, "*** (after)"), nil)
	}
}

// maskablePaths covers all but an object's identity.
func maskablePaths(before, after map[string]any) []fieldpath.Path {
	paths := []fieldpath.Path{fieldset.Path("metadata", "labels"), fieldset.Path("metadata", "annotations")}
	for field := range sets.KeySet(before).Union(sets.KeySet(after)).Delete("apiVersion", "kind", "metadata") {
		paths = append(paths, fieldset.Path(field))
	}
	return paths
}
