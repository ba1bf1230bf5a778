package run

import (
	"context"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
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
