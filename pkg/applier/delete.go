package applier

import (
	"context"

	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// DeleteOptions steer the deletion of a set.
type DeleteOptions struct {
	// DryRun reports what would be deleted, and writes nothing.
	DryRun bool
	// KeepObjects removes only the record.
	KeepObjects bool
	// KeepAdopted spares the objects that were there before the set: adopted, or left by an earlier set.
	KeepAdopted bool
	// Owner, if set, leaves a set alone whose last completed request had another owner.
	// It marks the deletion as a stack's, which may be the rollback of a Create.
	Owner string
	// AnyNamespace looks in other namespaces for a record that is not where the Set says.
	AnyNamespace bool
	// DeleteData also deletes the objects that hold data, unless they are annotated not to be pruned.
	DeleteData bool
	// RequestID, if set, is remembered, so that a late repeat of it spares what a later request has made.
	RequestID string
	// OnlyUnfinished leaves a set alone that has completed a request. So the undoing of a failed Create spares what its first delivery made.
	OnlyUnfinished bool
	// Invocation, if set, lets the deletion go on in a further call.
	Invocation *Invocation
}

// Delete deletes a set's objects by the rules of pruning, waits until they are
// gone, and then removes the record. It reads only that record: with none, it
// deletes nothing. The report is never nil.
func (c *Cluster) Delete(ctx context.Context, set Set, options DeleteOptions) (*object.Report, error) {
	if set.Name == "" {
		return &object.Report{}, object.InvalidInput.Errorf("no set to delete: name one, or give applier.yaml a name")
	}
	return c.deletion(set, options).Run(ctx)
}

func (c *Cluster) deletion(set Set, options DeleteOptions) prune.Deletion {
	rules := prune.DeleteOptions{
		DryRun: options.DryRun, KeepObjects: options.KeepObjects, KeepAdopted: options.KeepAdopted, Owner: options.Owner,
		AnyNamespace: options.AnyNamespace, DeleteData: options.DeleteData, RequestID: options.RequestID, OnlyUnfinished: options.OnlyUnfinished,
	}
	return prune.Deletion{Client: c.client, RollBack: c.runner.RollBackRelease, Set: inventory.Set(set), DeleteOptions: rules, Invocation: options.Invocation.orNone(), Tell: c.tell}
}
