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

// Engine converges the objects of one set.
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
	// ForStack means that a rollback may follow the run, or that the run is one.
	ForStack bool
	// GoingBack means that the manifests are those of an earlier revision.
	GoingBack bool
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
	// HasRun means that a Job is not to be started again, since this run has done so.
	HasRun bool
}

// Result is what became of a Target.
type Result struct {
	Outcome object.Outcome
	// After is the object as the server returned it.
	After *kube.Live
	// Ownership is the set's as of the last write.
	Ownership ownership.Ownership
	// Unmet means that the object was left different from its manifest, with a warning.
	Unmet    bool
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
