// Package converge makes one live object match one manifest: it creates,
// adopts, applies, replaces in place or recreates.
package converge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// Engine converges the objects of one set.
type Engine struct {
	Client *kube.Client
	// Set is the key of the set's record, or "" for a run that keeps none.
	Set    string
	Adopt  bool
	DryRun bool
	// Lists reports whether another set still lists an object.
	Lists func(ctx context.Context, set string, id object.ID) (bool, error)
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
}

// Result is what became of a Target.
type Result struct {
	Outcome object.Outcome
	// After is the object as the server returned it.
	After *kube.Live
	// Unmet means that the object was left different from its manifest, with a warning.
	Unmet    bool
	Warnings []string
}

const (
	conflictPatience = 30 * time.Second
	schemaPatience   = 10 * time.Second
)

// errStale means that the object changed between a read and a write.
var errStale = errors.New("the object keeps being replaced by someone else")

// Converge makes the live object match its manifest.
func (e *Engine) Converge(ctx context.Context, target Target) (Result, error) {
	a := attempt{Engine: e, Target: target}
	start, pauses := time.Now(), kube.NewBackoff()
	for {
		err := a.run(ctx)
		stale := (kube.IsConflict(err) || errors.Is(err, errStale)) && time.Since(start) < conflictPatience
		oldSchema := kube.Fault(err).UnknownField && a.NewSchema && !e.DryRun && time.Since(start) < schemaPatience
		if !stale && !oldSchema {
			return a.result, err
		}
		if err := kube.Sleep(ctx, pauses.Step()); err != nil {
			return a.result, err
		}
		if a.Live, err = e.Client.Get(ctx, a.At); err != nil {
			return a.result, err
		}
	}
}

// attempt is the work on one object. Its result outlives a conflict, so that
// a change made before one is still reported.
type attempt struct {
	*Engine
	Target
	result Result
	// lostClaim is the claim of a volume that was swapped.
	lostClaim kube.Address
}

func (a *attempt) run(ctx context.Context) error {
	var err error
	switch {
	case a.Live == nil:
		err = a.create(ctx, a.Body(), marks.Created, object.Created)
	case a.Live.Terminating():
		err = a.succeed(ctx)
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
	return kube.Writer{Client: a.Client, Manager: manager, DryRun: a.DryRun}
}

func (a *attempt) create(ctx context.Context, body *unstructured.Unstructured, origin string, outcome object.Outcome) error {
	role := role{manager: manager, origin: origin, holds: true}
	role.stamp(body, a.Set)
	a.addGeneratedKeys(body)
	created, err := a.writer(manager).Create(ctx, a.At, body)
	if err != nil {
		return err
	}
	a.record(outcome, created)
	// What the manifest does not name must not stay ours: the next apply would erase it.
	if a.GroupKind() == kinds.Secret || a.GroupKind() == kinds.Volume {
		a.result.After, err = a.handOver(ctx, role, created, a.Body())
	}
	return err
}

// succeed creates the object anew once its terminating predecessor has gone.
// An apply would answer 200 and be deleted with it.
func (a *attempt) succeed(ctx context.Context) error {
	if a.DryRun {
		a.record(object.Recreated, nil)
		return nil
	}
	if a.GroupKind() == kinds.Volume && a.Live.Marks().Ours() && hasNewHandle(a.Live, a.Body()) && isRetained(a.Live) {
		return a.swapVolume(ctx, a.Live.Annotations[marks.Origin]) // an earlier run was cut short
	}
	if err := a.Client.AwaitGone(ctx, a.At, a.Live, kube.Patience); err != nil {
		return err
	}
	return a.create(ctx, a.Body(), marks.Created, object.Created)
}

func (a *attempt) update(ctx context.Context) error {
	role, err := a.roleFor(ctx, a.Live)
	if err != nil {
		return err
	}
	if role.succeeds && !role.holds {
		a.warn("it keeps %s, which another bundle applied: to take the object over, and drop what this manifest lacks, turn adopt on", role.omits)
	}
	err = a.apply(ctx, role)
	if kube.IsInvalid(err) {
		return a.fallBack(ctx, role, err)
	}
	if err == nil && role.ours() && staysHeadless(a.result.After, a.Target) {
		return a.leaveHeadless(ctx, role)
	}
	return err
}

func (a *attempt) apply(ctx context.Context, role role) error {
	body := desired(a.Object)
	before, err := a.handOver(ctx, role, a.Live, body)
	if err != nil {
		return err
	}
	if a.DryRun {
		a.carryState(body) // in a real run, the hand-over keeps it
	}
	role.stamp(body, a.Set)
	body.SetUID(a.Live.UID) // without it, a deleted object would come back unmarked
	after, err := a.writer(role.manager).Apply(ctx, a.At, body)
	if err != nil {
		return err
	}
	if after.Terminating() {
		return errStale
	}
	outcome := object.Unchanged
	if a.differs(before, after) || after.Annotations[marks.Origin] != a.Live.Annotations[marks.Origin] {
		outcome = object.Updated
	}
	a.record(outcome, after)
	return nil
}

// desired returns the manifest as it is applied to an object that exists.
func desired(o *bundle.Object) *unstructured.Unstructured {
	body := o.Body()
	if o.Autoscaled {
		unstructured.RemoveNestedField(body.Object, "spec", "replicas")
	}
	return body
}

// record notes a write. The first change names the outcome.
func (a *attempt) record(outcome object.Outcome, after *kube.Live) {
	if !a.result.Outcome.IsChange() || outcome == object.Recreated {
		a.result.Outcome = outcome
	}
	a.result.After = after
}

func (a *attempt) warn(format string, args ...any) {
	a.result.Warnings = append(a.result.Warnings, a.String()+": "+fmt.Sprintf(format, args...))
}
