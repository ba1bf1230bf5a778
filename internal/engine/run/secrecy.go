package run

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file says what of a live object may be shown, whichever set has written it.

// holdsOthersSecret reports an object into which another set has put a secret replacement, or may have.
func (r *Run) holdsOthersSecret(ctx context.Context, id object.ID, live *kube.Live) bool {
	listings, err := r.engine.Others.Named(ctx, id, ownership.SetsOn(live))
	return err != nil || slices.ContainsFunc(listings, func(other inventory.Listing) bool { return other.Secret || other.Set == "" })
}

// secretsIn returns what depends on a secret in a live object, which may be nil.
func (r *Run) secretsIn(ctx context.Context, id object.ID, live *kube.Live) mask.Fingerprints {
	if live != nil && (live.Marks().On(marks.HoldsSecret) || slices.Contains(r.recordedSecrets, inventory.Key{ID: id})) {
		return mask.Everything
	}
	return r.othersSecretsIn(ctx, id, live)
}

// othersSecretsIn leaves out what the set's own manifest has put there.
func (r *Run) othersSecretsIn(ctx context.Context, id object.ID, live *kube.Live) mask.Fingerprints {
	if live == nil {
		return nil
	}
	owner := live.Marks().Owner()
	if r.holdsOthersSecret(ctx, id, live) {
		return mask.Everything
	}
	if owner.IsSet() || owner.Claim == marks.Shared {
		return nil
	}
	ofRelease, _ := r.releaseSecrets.LoadOrStore(owner.Release, sync.OnceValues(func() (mask.Fingerprints, bool) { return r.secretsOfRelease(ctx, owner.Release) }))
	secrets, areKnown := ofRelease.(func() (mask.Fingerprints, bool))()
	if !areKnown && slices.Contains(r.recordedSecrets, inventory.Key{Of: owner.Release.ID(), ID: id}) {
		return mask.Everything
	}
	return secrets
}

// secretsForOutput returns what an output may not read. Where a secret could be anywhere, that is all that was applied, and not what the cluster filled in.
func (r *Run) secretsForOutput(ctx context.Context, id object.ID, live *kube.Live) mask.Fingerprints {
	secrets := r.secretsIn(ctx, id, live)
	if r.Plan.Find(id) != nil { // nothing disguises a secret in a manifest, so the search for its text finds it
		secrets = r.othersSecretsIn(ctx, id, live)
	}
	if !secrets.IsEverything() {
		return secrets
	}
	applied := fieldset.Parse(live.ManagedFields).Take(func(m fieldset.Manager, _ fieldpath.Path) bool {
		return m.Name == marks.HelmManager || strings.HasPrefix(m.Name, marks.OwnerManager)
	})
	var texts []any
	mask.EachScalar(fieldset.Extract(live.Object().Object, applied), func(scalar any) {
		if text, isText := scalar.(string); isText && !slices.Contains([]string{"", live.Name, live.Namespace}, text) {
			texts = append(texts, text)
		}
	})
	return mask.Fingerprints{}.With(texts...)
}

// secretsOfRelease takes everything for secret where a set has given the release a secret value, and its revisions do not say where that went.
func (r *Run) secretsOfRelease(ctx context.Context, ref object.Ref) (_ mask.Fingerprints, areKnown bool) {
	state := release.Read(ctx, r.Client, ref)[0]
	secrets, areKnown, err := r.Source.SecretsOf(ctx, state)
	if err != nil || !areKnown && (slices.Contains(r.recordedSecrets, inventory.Key{ID: ref.ID()}) || r.holdsOthersSecret(ctx, ref.ID(), state.Live())) {
		return mask.Everything, false
	}
	return secrets, areKnown
}

// secretKeys returns the entries that may hold a secret, as the run finds them.
func secretKeys(record *inventory.Record) (keys []inventory.Key) {
	for _, entry := range record.All() {
		if entry.Secret {
			keys = append(keys, entry.Key())
		}
	}
	return keys
}

// maskSecrets hides, on both sides of an object's diff, a Secret's data and whatever depends on a secret.
func (r *Run) maskSecrets(ctx context.Context, s *step, before, after map[string]any) {
	old, next := r.secretsIn(ctx, s.ID(), s.target.Live), mask.Fingerprints(nil)
	if want := r.renderingOf(s.manifest.Owner.Release.ID()); want != nil && s.manifest.Owner.Claim == marks.Whole {
		next = want.Secrets
	}
	// Only a chart's revision can say that a value is plain. In any other object, one that a secret has left may stay.
	if next == nil && (s.target.HoldsSecretValue || old.IsEverything()) {
		next = mask.Everything
	}
	isKnown := func(scalar any) bool {
		text, isText := scalar.(string)
		return next.Has(scalar) || !old.IsEverything() && old.Has(scalar) || isText && r.desired.Reveals(text)
	}
	plain := map[any]bool{}
	mask.EachScalar(s.target.Body().Object, func(scalar any) { plain[scalar] = true })
	hides := func(scalar any) bool { return isKnown(scalar) || old.Has(scalar) && !plain[scalar] }

	// Where a secret may be anywhere, keys still show. But `{password:VALUE}` is a key without a value.
	hidesKey := func(key string) bool {
		return r.desired.Reveals(key) || !next.IsEverything() && isKnown(key) || strings.ContainsAny(key, ":= ") && (hides(key) || s.target.Sensitive())
	}

	for _, path := range maskablePaths(before, after) {
		from := mask.Side{Value: fieldset.Get(before, path), Hides: hides, HidesKey: hidesKey, HidesOthers: isKnown}
		if s.GroupKind() == kinds.Secret && slices.Contains([]string{"data", "stringData"}, fieldset.Names(path)[0]) {
			from.Hides = mask.Everything.Has
		}
		to := from
		to.Value = fieldset.Get(after, path)
		if from.Value != nil {
			fieldset.Put(before, path, from.Masked(to, "*** (before)"), nil)
		}
		if to.Value != nil {
			fieldset.Put(after, path, to.Masked(from, "*** (after)"), nil)
		}
	}
	lastApplied := fieldset.Path("metadata", "annotations", corev1.LastAppliedConfigAnnotation) // which repeats the whole object
	for _, body := range []map[string]any{before, after} {
		if (s.target.Sensitive() || len(old)+len(next) > 0) && fieldset.Has(body, lastApplied) {
			fieldset.Put(body, lastApplied, "***", nil)
		}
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
