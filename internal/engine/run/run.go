// Package run makes a cluster match one phase of a plan.
package run

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Cluster is a connection.
type Cluster struct {
	Client *kube.Client
	Source *rendering.Source
	// Grace is how long a custom kind may take to be served.
	Grace time.Duration
	Tell  func(object.Entry)
}

// Request is what a run is asked to do; package applier describes the fields.
type Request struct {
	Plan  *bundle.Plan
	Phase object.Phase
	// Revision is set if the plan is a revision's.
	Revision *FromRevision
	Stack    Stack

	DryRun bool
	// Previews makes a dry run keep each object as it is and as it would be.
	Previews bool
	// MasksAll is for a preview in which a secret may be anywhere.
	MasksAll bool
	// Record, if set, is what a dry run takes the set's record to be. Earlier is what it takes other runs to have done.
	Record  *inventory.Stored
	Earlier Changing
	Wait    time.Duration
	Outputs health.Outputs
	// MemorySize, in MiB, is what the plan must fit, if it is set. MayRollBack means that an earlier plan may have to fit beside it.
	MemorySize  int
	MayRollBack bool

	Author     inventory.Author
	Invocation inventory.Invocation

	// CheckObserved, if set, sees the record and the objects that exist. Its error ends the run before its first write.
	CheckObserved func(context.Context, *inventory.Stored, map[object.Ref]*kube.Live) error
	ConfirmPrune  func([]object.Entry) error
	ConfirmSlip   func(string, []object.Entry) error
	CheckOutputs  func(*object.Report) error
}

// Stack is what CloudFormation says of a request. A task has the zero one.
type Stack struct {
	RequestID, Owner          string
	Properties, OldProperties string
	// IsCreate means that whatever the set has completed, an earlier resource of the same logical id has.
	IsCreate bool
	// RecordNeverMoves spares the search of other namespaces for the record.
	RecordNeverMoves bool
}

// Run is the work on one request: what it found, the steps that follow from that, and what became of them.
type Run struct {
	Cluster
	Request
	// engine has the mode, the record, and the lock once that is taken. It is nil if the record could not be read.
	engine   *apply.Engine
	delivery inventory.Delivery
	// isDeliveryOpen means that it is only taken to be due, until the objects have been read.
	isDeliveryOpen bool
	// pins are the releases' states to go back to.
	pins inventory.Pins
	// resumed is what the run's earlier invocations have done, or nil in its first.
	resumed *inventory.Progress
	// starting guards the times in the progress, since releases wait side by side.
	starting sync.Mutex
	// onlyCompares is for a drift check, which renders nothing and expects objects to be missing.
	onlyCompares bool

	// manifests is the plan with the scope of each kind as the cluster has it, and desired is that with the releases' objects.
	manifests, desired *bundle.Plan
	// elsewhere are the plan's releases that are no steps of this run. Each is rendered if it is asked about.
	elsewhere map[object.ID]func() (*rendering.Rendering, error)
	crds      recordedCRDs
	// seenNamespaces have the names of those that exist, or that the run may not look at.
	seenNamespaces sync.Map
	// doubt is why the run cannot know what has left the plan.
	doubt string
	// recordedSecrets are the entries that held a secret before the run. releaseSecrets has what each release's revisions say of theirs.
	recordedSecrets []inventory.Key
	releaseSecrets  sync.Map
	// isObserved is false if the run failed before it had seen all objects.
	isObserved bool

	steps
	gate     memory.Gate
	revision newRevision
	// isFirstCheckpoint means that the record knew nothing of the stack's earlier requests.
	isFirstCheckpoint bool
	// unready means that the objects were not ready when a wait ended.
	unready bool

	// declared are the deletions of applier.yaml, and pruned those of what has left the plan.
	declared, pruned []*prune.Removal
	// excess is why a real run would have been refused, in a dry one.
	excess error
	// report has what belongs to no step or removal.
	report *object.Report
}

func (c Cluster) newRun(request Request) *Run {
	return &Run{Cluster: c, Request: request, manifests: request.Plan, desired: request.Plan, gate: memory.NewGate(), report: request.Plan.Report()}
}

// Run carries a request out. The run is never nil, and covers whatever was done before an error.
func (c Cluster) Run(ctx context.Context, request Request) (*Run, error) {
	c.Client.Hide(request.Plan.Masker())
	work, stop := graceperiod.Before(graceperiod.Observed(ctx))
	defer stop()
	for {
		r := c.newRun(request)
		err := r.observe(work)
		if r.delivery != inventory.Due {
			return r, r.answerAgain(work, err)
		}
		if err == nil {
			err = r.check(work)
		}
		var locked context.Context
		if err == nil {
			locked, err = r.lock(work)
		} else if !r.isPausing(work) {
			r.recordRefusal(ctx, err)
		}
		switch {
		case errors.Is(err, inventory.ErrChanged):
			continue // another run came first, so what was observed is stale
		case err != nil && r.isPausing(work):
			return r, r.paused(err)
		case err != nil:
			return r, err
		}
		return r, r.finish(ctx, locked)
	}
}

// check finds what should stop the run before its first write.
func (r *Run) check(ctx context.Context) error {
	if r.Previews { // only now is it known how much there is to show
		if err := r.checkMemory(); err != nil {
			return err
		}
	}
	if err := r.checkObserved(ctx); err != nil {
		return err
	}
	if err := r.checkPrunes(ctx, ", so nothing was changed"); err != nil {
		return err
	}
	return r.preflight(ctx)
}

// finish does the writes under locked, and has ctx to record them.
func (r *Run) finish(ctx, locked context.Context) error {
	faults := r.carryOut(locked)
	ending := inventory.Succeeded
	if len(faults) > 0 {
		ending = inventory.Failed
		if r.isPausing(locked) {
			ending = inventory.Unfinished
		}
	}
	err := object.Join(append(faults, r.commit(ctx, ending))...)
	if ending == inventory.Unfinished {
		return r.paused(err)
	}
	return err
}

func (r *Run) carryOut(ctx context.Context) []error {
	r.pruneJob().DeleteDeclared(ctx, r.declared)
	r.execute(ctx, r.scheduled)
	r.undoAtomicReleases(ctx)
	if r.Phase == object.Base && !r.isPausing(ctx) {
		r.restart(ctx)
		r.checkCredentials(ctx)
	}
	faults := r.failures()
	if len(faults) == 0 && !r.DryRun {
		faults = r.await(ctx)
	}
	// Pruning comes last, so that a run which is rolled back has deleted nothing.
	return append(faults, r.prune(ctx, len(faults) > 0)...)
}
