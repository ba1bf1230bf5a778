package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/source/revision"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// RollbackOptions steer a rollback.
type RollbackOptions struct {
	// Revision defaults to the last good one before the state that is live.
	Revision int
	// Live, if set, must be the set's latest revision, as it was when someone looked.
	Live int
	// Of, if set, is an Origin.Execution. Nothing is done unless that made the latest revision, and all that it made is undone.
	Of string

	DryRun bool
	// Wait is how long the objects of each phase may take to become ready.
	Wait    time.Duration
	Secrets SecretSource
	Caller  string
}

// Rollback applies an earlier revision of a set, in both phases, by the rules of Apply. It starts no Job that
// has run with that revision, and makes a new revision itself. The report is never nil.
func (c *Cluster) Rollback(ctx context.Context, set Set, options RollbackOptions) (*object.Report, error) {
	report := &object.Report{}
	record, err := c.readHistory(ctx, set, !options.DryRun)
	if err != nil {
		return report, err
	}
	live := record.History.Latest()
	if options.Of != "" && live.Execution != options.Of {
		report.Warnings = []string{"the execution did not make the set's latest revision, so nothing was rolled back"}
		return report, nil
	}
	target, err := options.target(set, &record.History)
	if err != nil {
		return report, err
	}
	state, err := c.stateOf(ctx, record, target, options.Secrets)
	if err != nil {
		return report, err
	}
	report.RolledBackTo = target.Number
	if set.IsStacks() {
		report.Warnings = append(report.Warnings, "the stack no longer matches the cluster: its next Update of "+set.ShortName()+" applies the template again")
	}
	state.Plan.JobsHaveRun = target.IsGood()
	apply := ApplyOptions{DryRun: options.DryRun, Wait: options.Wait, Origin: Origin{Caller: options.Caller, Execution: options.Of}}
	err = c.applyState(ctx, state, run.FromRevision{To: target.Number, Latest: cmp.Or(options.Live, live.Number)}, apply, report)
	return report, c.withMissingRights(ctx, state.Plan, err)
}

func (o RollbackOptions) target(set Set, history *inventory.History) (inventory.Revision, error) {
	if len(history.Revisions) == 0 {
		return inventory.Revision{}, noRevisions(set)
	}
	number := cmp.Or(o.Revision, history.Previous(o.Of))
	if number == 0 {
		return inventory.Revision{}, object.InvalidInput.Errorf("set %s has no good revision further back: name one of those that `eksapply history` lists", set.Name)
	}
	target, kept := history.Find(number)
	if !kept {
		var numbers []string
		for _, r := range history.Revisions {
			numbers = append(numbers, strconv.Itoa(r.Number))
		}
		return target, object.InvalidInput.Errorf("set %s has no revision %d: it keeps %s", set.Name, number, strings.Join(numbers, ", "))
	}
	if target.Slot == 0 {
		return target, object.InvalidInput.Errorf("the plan of revision %d of set %s was not stored: apply its files again, or name another revision", number, set.Name)
	}
	return target, nil
}

// applyState applies the phases of a stored state until one fails, and adds to the report.
func (c *Cluster) applyState(ctx context.Context, state revision.State, back run.FromRevision, options ApplyOptions, report *object.Report) error {
	for _, phase := range state.Unknown {
		report.Warnings = append(report.Warnings, fmt.Sprintf("the %s phase stays as it is, since the revision that applied it is not stored", phase))
	}
	back.Pins = state.Pins
	for _, options.Phase = range state.Phases {
		request := options.request(state.Plan)
		request.Revision = &back
		done, err := c.runner.Run(ctx, request)
		part := done.Report()
		report.Objects, report.Removals = append(report.Objects, part.Objects...), append(report.Removals, part.Removals...)
		report.Restarts, report.Warnings = append(report.Restarts, part.Restarts...), append(report.Warnings, part.Warnings...)
		report.Revision, back.Latest = max(report.Revision, part.Revision), max(back.Latest, part.Revision)
		if err != nil {
			return err
		}
	}
	return nil
}

// applyOrRollBack keeps time back for the rollback, and returns the apply's error in any case.
func (c *Cluster) applyOrRollBack(ctx context.Context, plan *Plan, options ApplyOptions) (*object.Report, error) {
	if plan.plan.Settings.KeptRevisions() == 0 {
		return plan.plan.Report(), object.InvalidInput.Errorf("RollbackOnFailure needs revisions: give the set a name, and a History of 1 or more")
	}
	if options.Wait == 0 { // or a bad rollout would be no failure
		options.Wait = rendering.DefaultTimeout
	}
	const timeToRollBack = 3 * time.Minute
	applying, stop := graceperiod.Leaving(ctx, timeToRollBack)
	defer stop()
	report, err := c.apply(applying, plan, options)
	if _, paused := errors.AsType[*PausedError](err); err == nil || paused || report.Revision == 0 || ctx.Err() != nil {
		return report, err
	}
	var failure error
	report.Rollback, failure = c.Rollback(ctx, plan.Set(), RollbackOptions{
		Live: report.Revision, Wait: options.Wait, Secrets: plan.secrets.or(options.Secrets), Caller: options.Origin.Caller,
	})
	// Only the apply's error is wrapped, so that the class stays its own.
	switch to := report.Rollback.RolledBackTo; {
	case failure == nil:
		return report, fmt.Errorf("%w\nthe set was rolled back to revision %d", err, to)
	case to == 0:
		return report, fmt.Errorf("%w\nnothing was rolled back: %s", err, failure.Error())
	default:
		return report, fmt.Errorf("%w\nthe rollback to revision %d failed too: %s", err, to, failure.Error())
	}
}

// or answers with the known values where the reference is the same, and asks the source for the rest.
func (k *knownSecrets) or(source SecretSource) SecretSource {
	return func(ctx context.Context, references map[string]string) (map[string]string, error) {
		values, lacking := map[string]string{}, maps.Clone(references)
		for key, reference := range references {
			if value, known := k.values[key]; known && k.references[key] == reference {
				values[key] = value
				delete(lacking, key)
			}
		}
		if len(lacking) == 0 || source == nil {
			return values, nil
		}
		fetched, err := source(ctx, lacking)
		maps.Copy(values, fetched)
		return values, err
	}
}
