// Package prune removes objects: what has left a set, a whole set, and what applier.yaml declares.
package prune

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/order"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// Removal is an object that is up for deletion. Its outcome is Planned while it exists and is to be deleted.
type Removal struct {
	finding.Finding
	At   kube.Address
	Live *kube.Live

	recorded inventory.Entry
	fate     ownership.Fate
	// postponed means that it is kept for now, and stays in the record.
	postponed bool

	// CRDs are the names of those that a release has brought.
	CRDs []string
	// The rest are a release's.
	shared  []object.Ref
	state   *release.State
	members []*Removal
}

// Removals returns a removal for each entry of a report.
func Removals(entries ...object.Entry) []*Removal {
	removals := make([]*Removal, len(entries))
	for i, entry := range entries {
		removals[i] = &Removal{Finding: finding.Finding{Entry: entry}}
		removals[i].Outcome = object.Planned
	}
	return removals
}

func removalsOf(entries []inventory.Entry) (removals []*Removal) {
	for _, entry := range entries {
		r := Removals(object.Entry{Ref: entry.Ref, Phase: entry.Phase, Version: entry.Version, Cause: "it has left the set"})[0]
		if entry.IsMember() {
			r.Cause = "it has left the chart of " + entry.Of.String()
		}
		r.recorded, removals = entry, append(removals, r)
	}
	return removals
}

// KeepAll returns the removals of objects that all stay, for one reason.
func KeepAll(entries []inventory.Entry, reason string) []*Removal {
	removals := removalsOf(entries)
	for _, r := range removals {
		r.keep(reason)
	}
	return removals
}

func candidates(removals []*Removal) []*Removal { return finding.Having(removals, object.Planned) }

func (r *Removal) keep(reason string) { r.Outcome, r.Cause = object.Kept, reason }

// heldBy returns why the object is not deleted, if another has failed to go.
func (r *Removal) heldBy(stuck *Removal) error {
	r.Blocked = stuck != nil
	if r.Blocked {
		return stuck.Class.Errorf("not deleted while %s is left, whose controller may need it", stuck.Ref)
	}
	return nil
}

func (r *Removal) isContainer() bool {
	return r.GroupKind() == kinds.Namespace || r.GroupKind() == kinds.CRD
}

// contains reports whether deleting this namespace or CRD would take another object with it.
func (r *Removal) contains(id object.ID) bool {
	if r.GroupKind() == kinds.Namespace {
		return id.Namespace == r.Name
	}
	return id.Group == r.Live.Text("spec", "group") && id.Kind == r.Live.Text("spec", "names", "kind")
}

// keepForResidents keeps a namespace or CRD in which one of these objects lives.
func (r *Removal) keepForResidents(residents []object.ID) {
	if !r.isContainer() {
		return
	}
	if i := slices.IndexFunc(residents, r.contains); i >= 0 {
		r.keep("deleting it would delete " + residents[i].Kind + " " + residents[i].Name + ", which stays")
	}
}

// Read finds the live objects. A missing object or kind is Absent.
func Read(ctx context.Context, client *kube.Client, removals []*Removal) {
	readReleases(ctx, client, releasesAmong(removals))
	removals = slices.DeleteFunc(slices.Clone(removals), (*Removal).isRelease)
	_ = parallel.Each(removals, func(r *Removal) error {
		var err error
		if r.At, err = client.Locate(ctx, r.Ref); errors.Is(err, kube.ErrNotServed) {
			r.Outcome = object.Absent
		} else if err != nil {
			r.Fail(err)
		} else {
			r.Namespace, r.At.Sensitive = r.At.Namespace, r.recorded.Secret
		}
		return nil
	})
	located := candidates(removals)
	addresses := make([]kube.Address, len(located))
	for i, r := range located {
		addresses[i] = r.At
	}
	needsBody := func(kind schema.GroupKind) bool {
		return kind == kinds.CRD || ownership.NeedsBody(kind) || order.NeedsBody(kind)
	}
	for i, reading := range client.Read(ctx, addresses, needsBody) {
		located[i].Live = reading.Live
		if reading.Err != nil {
			located[i].Fail(reading.Err)
		} else if reading.Live == nil {
			located[i].Outcome = object.Absent
		}
	}
}
