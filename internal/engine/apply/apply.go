// Package apply makes one live object match one manifest: it creates, adopts,
// applies, replaces in place or recreates, as far as the set's role allows.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Mode is which way a run goes. It is decided once, and chooses the rules.
type Mode int

const (
	// Forward is a request's files and charts.
	Forward Mode = iota
	// Rollback is an earlier state. It must not cost data, and must not fail for what cannot go back.
	Rollback
	// Repair is the latest revision again, by the rules of a rollback, and without hooks.
	Repair
)

// Engine applies the objects of one set.
type Engine struct {
	Client *kube.Client
	Record *inventory.Stored
	// Lock is nil in a dry run, and for a bundle that keeps no record.
	Lock *inventory.Lock
	// Others must be no older than the targets' live objects.
	Others *inventory.Others

	Adopt, DryRun bool
	// Impatient is for a dry run whose caller goes on without an answer from a webhook or quota that is not there yet.
	Impatient bool
	// Previews is for a dry run whose results are shown, and so must be exact.
	Previews bool
	Mode     Mode
	// MayRollBack means that a stack's rollback may follow the run.
	MayRollBack bool
	// Leaving are the objects that the run is to prune.
	Leaving map[object.ID]bool
	// Desired, if set, returns the run's manifest of an object, or nil.
	Desired func(object.ID) *bundle.Object
	// Custody, if set, asks the release that an object names whether it still wants it.
	Custody func(context.Context, Target) (ownership.Custody, error)
}

// FindDesired returns nil outside a run.
func (e *Engine) FindDesired(id object.ID) *bundle.Object {
	if e.Desired == nil {
		return nil
	}
	return e.Desired(id)
}

// Target is a manifest and what is known of its object.
type Target struct {
	*bundle.Object
	At kube.Address
	// Live is the object as last read, or nil if it was missing.
	Live *kube.Live
	// Recorded is the object's entry from the set's last run, if it has one.
	Recorded inventory.Entry
	// NewSchema means that the kind's CRD changed a moment ago.
	NewSchema bool
	// NewConfig means that this run changes a ConfigMap or Secret that the workload uses.
	NewConfig bool
	// WasStarted means that a Job is not to be started again, since this run has done so.
	WasStarted bool
	// HasStrays means that a mend is to remove fields that were added by hand.
	HasStrays bool
	// Patch is the bundle's second manifest of the object, whose fields stay its own.
	Patch *bundle.Object
	// WasListed and WasInstalled are those of ownership.Manifest.
	WasListed, WasInstalled bool
}

// Result is what became of a Target.
type Result struct {
	Outcome object.Outcome
	// After is the object as the server returned it.
	After *kube.Live
	// Ownership is the set's as of the last write.
	Ownership ownership.Ownership
	// Unmet means that the object was left different from its manifest, with a warning.
	Unmet bool
	// WentBack means that the rules of a rollback were in force.
	WentBack bool
	// Scaled means that the replicas were left to an autoscaler that the bundle does not have.
	Scaled bool
	// Yielded means that a field was left to someone else's patch.
	Yielded  bool
	Warnings []string
}

const (
	conflictTimeout = 30 * time.Second
	schemaTimeout   = 10 * time.Second
)

// errStale means that the object changed between a read and a write.
var errStale = errors.New("the object keeps being replaced by someone else")

// Apply makes the live object match its manifest.
func (e *Engine) Apply(ctx context.Context, target Target) (Result, error) {
	a := &attempt{Engine: e, Target: target, others: e.Others}
	if target.Live != nil {
		a.observedUID = target.Live.UID
	}
	if err := a.findForeignReferences(ctx); err != nil {
		return a.result, err
	}
	err := a.persist(ctx, a.run)
	if err != nil {
		a.abandonTakeover(ctx, err)
		return a.result, a.namePortHolder(ctx, err)
	}
	a.forgetWhatIsDone()
	a.result.WentBack = a.goesBack()
	return a.result, nil
}

// attempt is the work on one object. Its result outlives a conflict, so that
// a change made before one is still reported.
type attempt struct {
	*Engine
	Target
	others    *inventory.Others
	ownership ownership.Ownership
	result    Result

	// observedUID is that of the object as the run first saw it.
	observedUID types.UID
	// foreign are fields of the manifest that refer to another cluster.
	foreign []fieldpath.Path
	// refusedNulls are the fields without a value that the kind's schema has no null for.
	refusedNulls []string
	// unknownFields are those that the kind lacks, of a manifest that skips validation.
	unknownFields []string
	// untaken is the object as it was before a takeover began, until that has succeeded.
	untaken *kube.Live
	// lettingGo means that the manifest is empty, and the write takes the set's changes back.
	lettingGo bool
	// bringsBack means that the manifest is another set's object, as it was before this set recreated it.
	bringsBack bool
	// keepsValues means that the server refuses to take the saved values back.
	keepsValues bool
	// renamedVersions means that the managers' entries have been moved to the manifest's version.
	renamedVersions bool
	// lostClaim is the claim of a volume that was swapped.
	lostClaim kube.Address
}

// persist does the work again, on a fresh read, for as long as others get in between.
func (a *attempt) persist(ctx context.Context, work func(context.Context) error) error {
	start, pauses := time.Now(), kube.NewBackoff()
	for {
		err := work(ctx)
		if a.objectsToNulls(err) {
			a.refusedNulls = append(a.refusedNulls, refusedFields(err)...)
			continue
		}
		if kube.Fault(err).DroppedVersion && !a.renamedVersions {
			if err = a.renameDroppedVersions(ctx, err); err == nil {
				continue
			}
		}
		stale := (kube.IsConflict(err) || errors.Is(err, errStale)) && time.Since(start) < conflictTimeout
		oldSchema := kube.Fault(err).UnknownField && a.NewSchema && !a.DryRun && time.Since(start) < schemaTimeout
		if !oldSchema && a.skipsUnknown(err) {
			continue
		}
		if !stale && !oldSchema {
			return err
		}
		if err := kube.Sleep(ctx, pauses.Step()); err != nil {
			return err
		}
		if err := a.read(ctx); err != nil {
			return err
		}
	}
}

func (a *attempt) read(ctx context.Context) error {
	live, err := a.Client.Get(ctx, a.At)
	if err != nil {
		return err
	}
	// A set that has come to the object since would pass for one that has left.
	if live == nil || a.Live == nil || live.ResourceVersion != a.Live.ResourceVersion {
		a.others = a.Record.Others(a.Client, a.ID())
	}
	a.Live = live
	return nil
}

// reread makes a.Live current and gives it its body.
func (a *attempt) reread(ctx context.Context) error {
	uid := a.Live.UID
	if err := a.read(ctx); err != nil {
		return err
	}
	if a.Live == nil || a.Live.UID != uid || a.Live.Terminating() {
		return errStale
	}
	return nil
}

func (a *attempt) run(ctx context.Context) error {
	var err error
	switch {
	case a.Live == nil:
		err = a.createMissing(ctx)
	case a.Live.Terminating():
		err = a.createAfterTermination(ctx)
	default:
		err = a.update(ctx)
	}
	if err != nil || a.result.After == nil {
		return err
	}
	for _, warning := range a.result.After.Warnings {
		a.warn("%s", warning)
	}
	return a.finish(ctx)
}

// finish does what a kind needs after its manifest is applied.
func (a *attempt) finish(ctx context.Context) error {
	switch a.GroupKind() {
	case kinds.Secret:
		return a.generateMissingKeys(ctx)
	case kinds.Volume:
		a.awaitLostClaim(ctx)
		return nil
	case kinds.Claim:
		return a.mendLostClaim(ctx)
	case kinds.CRD:
		return a.awaitEstablished(ctx)
	default:
		return nil
	}
}

func (a *attempt) writer(manager string) kube.Writer {
	return kube.Writer{Client: a.Client, Manager: manager, DryRun: a.DryRun, Impatient: a.Impatient, Lenient: a.SkipValidation}
}

// record notes a write. The first change names the outcome.
func (a *attempt) record(outcome object.Outcome, after *kube.Live) {
	if !a.result.Outcome.IsChange() || outcome == object.Recreated {
		a.result.Outcome = outcome
	}
	a.result.After, a.result.Ownership, a.untaken = after, a.ownership, nil
}

func (a *attempt) warn(format string, args ...any) {
	if warning := a.String() + ": " + fmt.Sprintf(format, args...); !slices.Contains(a.result.Warnings, warning) {
		a.result.Warnings = append(a.result.Warnings, warning)
	}
}
