package cdk

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file finds the place of a resource's record. recordNamespace may have changed since the resource's
// last event, and a stack that rolls back changes it back before it undoes its resources.

// ErrNoRecords means that the role has no place for a record, and so did nothing that CDK's handler would have.
var ErrNoRecords = errors.New("give replaceKubectl a recordNamespace that exists, and in which the kubectl role may read and write Secrets")

func (j job) lacksRecords(cause error) error {
	return object.ApplyFailed.Errorf("nothing was changed, since no record can be kept in namespace %s: %w (%v)", j.RecordNamespace, ErrNoRecords, cause)
}

func isOutOfReach(err error) bool { return kube.IsForbidden(err) || kube.IsNotFound(err) }

func (j job) in(namespace string) job {
	j.RecordNamespace = namespace
	return j
}

// reach returns the record if the role may write it too.
func (j job) reach(ctx context.Context) (record *inventory.Stored, err error) {
	err = parallel.Do(
		func() (err error) { record, err = inventory.ReadToWrite(ctx, j.Client, j.set(), false); return err },
		func() error { return j.set().TryWrite(ctx, j.Client) },
	)
	return record, err
}

// serveWithRecord does the work with the record in its place or, if that is out of reach, wherever the role can have it.
// refs are what the resource has had.
func (j job) serveWithRecord(ctx context.Context, refs []object.Ref, work func(context.Context, job) (*object.Report, error)) (*object.Report, error) {
	if j.Type == Create { // which has no earlier record
		// A refusal is retried for a minute, unless the role is seen to have some other right.
		defer time.AfterFunc(2*time.Second, func() { look(ctx, j.Client, refs) }).Stop()
		return work(ctx, j)
	}
	var record *inventory.Stored
	var objects []*prune.Removal
	// Side by side, for the same reason.
	barred := parallel.Do(
		func() (err error) { record, err = j.reach(ctx); return err },
		func() error { objects = look(ctx, j.Client, refs); return nil },
	)
	if barred != nil && !isOutOfReach(barred) {
		return nil, barred
	}
	lost := j.placesOn(objects)
	if barred == nil && record.Exists() && len(lost) == 0 {
		return work(ctx, j)
	}
	old, err := j.findRecord(ctx, objects, lost)
	switch {
	case err != nil:
		return nil, err
	case barred == nil:
		if err := j.bringRecord(ctx, record, old, lost); errors.Is(err, inventory.ErrChanged) {
			return j.serveWithRecord(ctx, refs, work)
		} else if err != nil {
			return nil, err
		}
		return work(ctx, j)
	case old != nil:
		report, err := work(ctx, j.in(old.Set.Namespace))
		if report != nil {
			report.Warnings = append(report.Warnings, fmt.Sprintf("the record stays in namespace %s: %v (%v)", old.Set.Namespace, ErrNoRecords, barred))
		}
		return report, err
	}
	if _, isPatch := j.Resource.(Patch); isPatch { // which can do without
		return work(ctx, j)
	}
	return j.serveInPassing(ctx, objects, j.lacksRecords(barred), work)
}

// placesOn returns the other places of the resource's record that its objects' marks name.
func (j job) placesOn(objects []*prune.Removal) (places []inventory.Move) {
	for _, o := range objects {
		for _, key := range ownership.SetsOn(o.Live) {
			if _, is := j.set().Namesake(key); is && !slices.Contains(places, inventory.Move{Key: key}) {
				places = append(places, inventory.Move{Key: key})
			}
		}
	}
	return places
}

// findRecord returns the record that the resource has in another namespace, or nil.
func (j job) findRecord(ctx context.Context, objects []*prune.Removal, places []inventory.Move) (*inventory.Stored, error) {
	var named []string
	for _, place := range places {
		set, _ := j.set().Namesake(place.Key)
		named = append(named, set.Namespace)
	}
	found, err := inventory.Find(ctx, j.Client, j.set())
	if err != nil {
		return nil, err
	}
	// A role that may not search the cluster has its rights in the default namespace, or in those of its objects.
	for _, namespace := range distinct(named, []string{found.Namespace, inventory.DefaultNamespace}, namespacesOf(objects)) {
		if namespace == j.RecordNamespace {
			continue
		}
		// Anyone can write a record in a namespace of theirs, but not with the resource's physical id.
		record, err := j.in(namespace).reach(ctx)
		switch isNamed := slices.Contains(named, namespace); {
		case err == nil && record.Exists() && (isNamed || record.Owner == j.PhysicalID):
			return record, nil
		case err != nil && isNamed && !isOutOfReach(err):
			return nil, err
		}
	}
	return nil, nil
}

// bringRecord moves an old record to its place, or begins one that knows the resource's objects by their earlier marks.
func (j job) bringRecord(ctx context.Context, own, old *inventory.Stored, lost []inventory.Move) error {
	if own.Exists() {
		if old == nil || old.Owner != j.PhysicalID || slices.Contains(own.Keys(), old.Set.Key()) {
			return nil
		}
		if err := j.dropRecord(ctx); err != nil { // the other one took its place while it was out of reach
			return err
		}
	}
	if old != nil {
		return old.MovedTo(j.set()).Save(ctx, j.Client)
	}
	// Outside the default namespace even an empty one has its use: it is found by a rollback that takes recordNamespace away.
	if len(lost) == 0 && (j.RecordNamespace == inventory.DefaultNamespace || j.Type == Delete) {
		return nil
	}
	if delivery, err := own.Delivery(ctx, j.Client, j.requestID()); err != nil || delivery != inventory.Due {
		return err
	}
	own.Moves = lost
	return j.saveCaughtUp(ctx, own)
}

// serveInPassing serves what must not fail for want of recordNamespace: a Delete, and the rollback of an Update
// that was refused for it. For that long the record lies beside the resource's objects, or in the default namespace.
func (j job) serveInPassing(ctx context.Context, objects []*prune.Removal, refusal error,
	work func(context.Context, job) (*object.Report, error),
) (*object.Report, error) {
	for _, namespace := range distinct(namespacesOf(objects), []string{inventory.DefaultNamespace}) {
		j := j.in(namespace)
		record, err := j.reach(ctx)
		if err != nil {
			continue
		}
		if j.Type == Update && !j.undoesRefusal(ctx, record) {
			return nil, refusal
		}
		if err := j.bringRecord(ctx, record, nil, j.placesOn(objects)); err != nil {
			return nil, err
		}
		report, err := work(ctx, j)
		if j.Type == Update && err == nil {
			_ = j.dropRecord(ctx) // or the next request finds it
		}
		return report, err
	}
	if j.Type == Delete && !slices.ContainsFunc(objects, func(o *prune.Removal) bool { return o.Live != nil }) {
		return nil, errors.New("the kubectl role sees none of the resource's objects") // nor would CDK's handler
	}
	return nil, refusal
}

// undoesRefusal reports whether an Update is the way back from one that was refused. If not, it notes this one as refused.
func (j job) undoesRefusal(ctx context.Context, missing *inventory.Stored) bool {
	note := func(from, to string) string { return "refused:" + from + ":" + to }
	if delivery, _ := missing.Delivery(ctx, j.Client, note(j.Properties, j.OldProperties)); delivery != inventory.Due {
		return true
	}
	missing.Begin(note(j.OldProperties, j.Properties))
	_ = missing.LeaveTombstones(ctx, j.Client) // else the rollback is refused too, and says what to do
	return false
}

func namespacesOf(objects []*prune.Removal) (namespaces []string) {
	for _, o := range objects {
		namespaces = append(namespaces, o.Namespace)
	}
	return distinct(namespaces)
}

func distinct(lists ...[]string) (all []string) {
	for _, text := range slices.Concat(lists...) {
		if text != "" && !slices.Contains(all, text) {
			all = append(all, text)
		}
	}
	return all
}
