package cdk

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// past is what an Update or Delete says that a resource held. catchUp makes the record say the same. The engine then does the rest.
type past struct {
	job
	Manifest
	// next is the plan of an Update.
	next *bundle.Plan
}

// A sighting is an object that the record or the event names.
type sighting struct {
	*prune.Removal
	// listed means that the resource's last manifest had it.
	listed bool
	// heir is the set that an object which is leaving has gone to, if any.
	heir inventory.Set
	// claimed means that it has just been found to be the resource's own.
	claimed bool
}

// last returns the manifest that the resource had before this request.
func (p past) last() Manifest {
	if p.Before != nil {
		return *p.Before
	}
	return p.Manifest
}

// catchUp writes only records. It goes as far as it can, and then returns the objects that it could not read as an error.
func (p past) catchUp(ctx context.Context) ([]*sighting, error) {
	for {
		record, delivery, seen, err := p.observe(ctx)
		if err != nil || delivery != inventory.Due {
			return nil, err
		}
		before, recorded := slices.Clone(record.Entries), record.Index()
		for _, s := range seen {
			if s.Outcome != object.Failed && s.Live != nil {
				p.revise(record, recorded[s.ID()], s)
			}
		}
		if slices.ContainsFunc(seen, func(s *sighting) bool { return s.heir.Name != "" }) || !slices.Equal(before, record.Entries) {
			if err = p.saveCaughtUp(ctx, record); errors.Is(err, inventory.ErrChanged) {
				continue
			}
		}
		faults := append(finding.Failures(seen), err)
		for heir, ids := range p.bequests(record, seen) {
			faults = append(faults, p.bequeath(ctx, heir, ids))
		}
		return seen, object.Join(faults...)
	}
}

// bequests returns the resource's own objects that are leaving it for another, by that one's set.
func (p past) bequests(record *inventory.Stored, seen []*sighting) map[inventory.Set][]object.ID {
	bequests, recorded := map[inventory.Set][]object.ID{}, record.Index()
	for _, s := range seen {
		if entry := recorded[s.ID()]; s.heir.Name != "" && entry.Origin != "" && entry.Role != inventory.Patcher && !entry.Inherited {
			bequests[s.heir] = append(bequests[s.heir], s.ID())
		}
	}
	return bequests
}

func (p past) isLeaving(s *sighting) bool { return p.next == nil || p.next.Find(s.ID()) == nil }

func (p past) observe(ctx context.Context) (record *inventory.Stored, delivery inventory.Delivery, seen []*sighting, err error) {
	known := map[object.ID]bool{}
	sight := func(refs []object.Ref, listed int) {
		for i, o := range look(ctx, p.Client, refs) {
			if !known[o.ID()] {
				known[o.ID()], seen = true, append(seen, &sighting{Removal: o, listed: i < listed})
			}
		}
	}
	err = parallel.Do(
		func() error {
			// After an Update that failed, the objects that the resource has are those of the rollback.
			last := p.last().Objects.refs()
			sight(slices.Concat(last, slices.DeleteFunc(p.Objects.refs(), func(ref object.Ref) bool { return slices.Contains(last, ref) })), len(last))
			return nil
		},
		func() (err error) { record, delivery, err = p.readRecord(ctx); return err },
	)
	if err != nil {
		return nil, delivery, nil, err
	}
	var rest []object.Ref
	for _, entry := range record.Entries {
		if !known[entry.ID()] {
			rest = append(rest, entry.Ref)
		}
	}
	sight(rest, 0)
	others := record.Others(p.Client)
	for _, s := range seen {
		if s.Live == nil || !p.isLeaving(s) {
			continue
		}
		if s.heir, err = heirOf(ctx, others, s.ID(), s.Live); err != nil {
			s.Fail(err)
		}
	}
	return record, delivery, seen, nil
}

// revise brings one object's entry up to date.
func (p past) revise(record *inventory.Stored, entry inventory.Entry, s *sighting) {
	leaving := p.isLeaving(s)
	if reason := p.reasonToStay(record, entry, s); leaving && reason != "" {
		record.Drop(entry)
		p.Tell(object.Entry{Ref: s.Ref, Outcome: object.Kept, Cause: reason})
		return
	}
	switch {
	case p.owns(record, entry, s):
		s.claimed = true
		record.Put(inventory.Entry{Ref: s.Ref, Phase: object.Base, Role: inventory.Owner, UID: string(s.Live.UID), Origin: marks.Created, Unmarked: true})
		record.Note(s.ID(), inventory.Saved{})
	case entry.Name == "" && s.listed:
		record.Put(inventory.Entry{Ref: s.Ref, Phase: object.Base, Role: inventory.Patcher})
	case s.heir.Name != "":
		record.Note(s.ID(), inventory.Saved{}) // the object is as its next resource wants it
	case leaving && entry.Inherited && entry.Origin == "":
		// This may be the rollback of a rename, and the old resource needs its label and its fields back.
		entry.Restore = true
		record.Put(entry)
	}
}

// reasonToStay says why an object that leaves the resource is neither deleted nor changed, or returns "".
func (p past) reasonToStay(record *inventory.Stored, entry inventory.Entry, s *sighting) string {
	labelled := p.bears(record, s.Live, p.PruneLabel)
	switch {
	case ownership.IsStock(s.Live) && !entry.Unconfirmed:
		return "it came with the cluster"
	case p.Type == Update && p.PruneLabel == "":
		return "the resource does not prune"
	case p.Type == Update && !labelled, !labelled && !s.listed:
		return "it lacks the resource's prune label"
	case !labelled && hasPruneLabel(s.Live):
		return "it has another resource's prune label"
	default:
		return ""
	}
}

// bears also counts a label that another set has just replaced with its own, as in a rename. The engine knows what to do then.
func (p past) bears(record *inventory.Stored, live *kube.Live, label string) bool {
	if _, has := live.Labels[label]; has {
		return true
	}
	return hasPruneLabel(live) && slices.ContainsFunc(ownership.SetsOn(live), func(key string) bool { return !slices.Contains(record.Keys(), key) })
}

// owns reports an object that is the resource's own, although the record does not say so.
func (p past) owns(record *inventory.Stored, entry inventory.Entry, s *sighting) bool {
	live, holder := s.Live, s.Live.Annotations[marks.Holder]
	byKubectl := holder == "" && ownership.IsAdoptable(live) && live.Annotations[corev1.LastAppliedConfigAnnotation] != ""
	switch {
	case entry.Name == "" && holder == "" && slices.ContainsFunc(ownership.SetsOn(live), func(key string) bool { return slices.Contains(record.Keys(), key) }):
		return false // a record that is out of reach has only borrowed it
	case entry.Name == "", entry.UID != "" && entry.UID != string(live.UID), entry.UID == "" && entry.Role == inventory.Owner && holder == "":
		// The list alone is no proof where there is a label: a failed Update may never have reached the object.
		label := p.last().PruneLabel
		return (byKubectl || slices.Contains(record.Keys(), holder)) && (p.bears(record, live, label) || label == "" && s.listed)
	default:
		// It was overwritten by a request that can no longer be rolled back.
		settled := entry.Inherited && entry.Origin == "" && !entry.Unconfirmed && !entry.Provisional && (p.Type == Update || len(record.Requests) > 1)
		return p.Overwrite && byKubectl && settled
	}
}
