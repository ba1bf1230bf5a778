package apply

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/engine/apply/undo"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

// patch is a write that may overwrite someone else's values. It is nil where none are saved.
type patch struct {
	undo.Patch
	returns undo.Returns
	// removed are the fields that the write takes away on purpose.
	removed []fieldpath.Path
}

// tracksChanges is false for a bundle with no name, which has nowhere to save values.
func (a *attempt) tracksChanges() bool {
	return a.Record.Set.Name != "" && (a.ownership.Role != ownership.Owner || a.ownership.SavesValues && a.hasGuests())
}

func (a *attempt) hasGuests() bool {
	return slices.ContainsFunc(a.SetsOn(a.ID(), a.Live), func(key string) bool { return !slices.Contains(a.Record.Keys(), key) })
}

// beginPatch adds to body the saved values that come back.
func (a *attempt) beginPatch(ctx context.Context, body *unstructured.Unstructured) (*patch, error) {
	if a.ownership.Role != ownership.Owner {
		removeAnnotations(body, marks.Restore, marks.MustExist) // they are about the set, and the object is someone else's
	}
	if !a.tracksChanges() {
		return nil, nil
	}
	a.addOwnershipMetadata(body)
	saved := a.Record.Saved(a.ID())
	listings, err := a.others.Named(ctx, a.ID(), a.SetsOn(a.ID(), a.Live))
	if err != nil {
		return nil, err
	}
	p := &patch{Patch: undo.Patch{
		Owns: a.ownership.Role == ownership.Owner, Live: a.Live.Object().Object, Owners: fieldset.Parse(a.Live.ManagedFields), Manager: a.ownership.Manager,
		Body: body.DeepCopy().Object, Nulls: a.nulled(), LettingGo: a.lettingGo, Saved: saved.Fields, Guests: map[string]inventory.Saved{},
	}}
	p.removed = a.nulledIn(a.Live)
	for _, listing := range listings {
		p.Guests[marks.GuestManager(listing.Key)] = listing.Saved
	}
	for i, owner := range p.Owners {
		if slices.Contains(a.ownership.Absorbs, owner.Name) {
			p.Owners[i].Name = p.Manager
		}
	}
	switch {
	case p.Owns:
		p.Saved = p.OfGuests(p.Saved)
	case !saved.Tracked:
		p.Saved = p.Untracked(a.Recorded.Name != "" && a.Recorded.Role == "")
	}
	for _, r := range p.Returns() {
		if a.keepsValues || a.Autoscaled && r.Path.Equals(replicas) {
			r.Value = fieldset.Get(p.Live, r.Path)
		}
		if r.Value != nil && !a.LikeKubectl { // for which a dropped field goes
			p.returns = append(p.returns, r)
			fieldset.Put(body.Object, r.Path, r.Value, p.Live)
		}
	}
	return p, nil
}

func removeAnnotations(body *unstructured.Unstructured, keys ...string) {
	annotations := body.GetAnnotations()
	for _, key := range keys {
		delete(annotations, key)
	}
	if len(annotations) == 0 {
		annotations = nil
	}
	body.SetAnnotations(annotations)
}

// verb is one of kube.Writer's ways to write a body.
type verb func(kube.Writer, context.Context, kube.Address, *unstructured.Unstructured) (*kube.Live, error)

// send writes body. A patch is first tried out, and what it would overwrite is saved.
func (a *attempt) send(ctx context.Context, p *patch, live *kube.Live, body *unstructured.Unstructured, write verb) (*kube.Live, error) {
	writer := a.writer(a.ownership.Manager)
	if p == nil || a.DryRun {
		return write(writer, ctx, a.At, body)
	}
	body.SetResourceVersion(live.ResourceVersion) // what is overwritten must be what was saved
	switch {
	case a.lettingGo:
		return write(writer, ctx, a.At, body)
	case p.Owns:
		p.Saved = p.SaveGuests()
	default:
		rehearsal := writer
		rehearsal.DryRun = true
		preview, err := write(rehearsal, ctx, a.At, body)
		if err != nil {
			return nil, err
		}
		p.Saved = p.Save(undo.Preview{Object: preview.Object().Object, Owners: fieldset.Parse(preview.ManagedFields), Removed: p.removed}, p.returns)
	}
	if err := a.store(ctx, p); err != nil {
		return nil, err
	}
	return write(writer, ctx, a.At, body)
}

// saveDropped comes before the set takes others' fields to drop them: after that, nothing shows whose they were.
func (a *attempt) saveDropped(ctx context.Context, p *patch, dropped *fieldpath.Set) error {
	if p == nil || p.Owns || dropped.Empty() {
		return nil
	}
	p.Saved = p.SaveLost(p.Saved, dropped.Has)
	return a.store(ctx, p)
}

func (a *attempt) store(ctx context.Context, p *patch) error {
	saved := a.Record.Saved(a.ID())
	saved.Tracked, saved.Fields = !p.Owns, p.Saved
	return a.keep(ctx, saved)
}

// keep returns once the record has what is saved.
func (a *attempt) keep(ctx context.Context, saved inventory.Saved) error {
	known, _ := json.Marshal(a.Record.Saved(a.ID())) // both came from JSON
	if wanted, _ := json.Marshal(saved); a.Lock == nil || reflect.DeepEqual(known, wanted) {
		return nil
	}
	err := a.Lock.Keep(ctx, a.ID(), saved)
	if errors.Is(err, inventory.ErrNoRoom) && a.ownership.MayOverwrite() { // the other set's manifest still has them
		a.warn("its values are too large to save, so a rollback will not bring them back")
		return nil
	}
	return err
}

// endPatch gives the values that came back to the managers that had them.
func (a *attempt) endPatch(ctx context.Context, p *patch) error {
	if p == nil || a.DryRun {
		return nil
	}
	if len(p.returns) > 0 {
		after, err := a.setOwners(ctx, a.result.After, p.HandBack(fieldset.Parse(a.result.After.ManagedFields), p.returns), nil)
		if err != nil {
			return err
		}
		a.result.After = after
	}
	if saved := a.Record.Saved(a.ID()); (saved.Tracked || len(saved.Fields) > 0) && !a.lettingGo {
		saved.Fields = p.Remaining()
		a.Record.Note(a.ID(), saved)
	}
	return nil
}
