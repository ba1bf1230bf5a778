package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/source/revision"
	"github.com/eksapply/eksapply/internal/source/unread"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// DriftOptions steer a drift check.
type DriftOptions struct {
	// Mend applies the revision of a set that has drifted again.
	Mend    bool
	Secrets SecretSource
	Caller  string
}

// DriftReport is the result of a drift check.
type DriftReport struct {
	// Drifted are the objects as they were found, and Remaining those that Mend has not put right.
	Drifted, Remaining []object.Drift
	// Checked counts the sets that were compared. Partial counts those of them that had no revision to go by, and those that a run was at work on.
	Checked, Partial int
	// Failures are why sets or objects were not compared, or not mended.
	Failures []error
	// Unchecked says what was left out for want of a secret.
	Unchecked []string
	Warnings  []string
}

// IsMended reports whether one of the drifted objects has been put right.
func (r *DriftReport) IsMended(drift object.Drift) bool {
	return !slices.ContainsFunc(r.Remaining, func(other object.Drift) bool { return other.Ref == drift.Ref && other.Set == drift.Set })
}

// Drift compares a set with its latest revision, and writes nothing unless it is to mend.
//
// A set without a Name stands for every set. Whoever may write a Secret can make up a record beside
// it, so only the sets in the given Namespace are mended, or have their secret values fetched.
func (c *Cluster) Drift(ctx context.Context, set Set, options DriftOptions) (*DriftReport, error) {
	report := &DriftReport{}
	if set.Name != "" {
		record, err := c.readHistory(ctx, set, false)
		if err != nil {
			return report, err
		}
		return report, (&driftCheck{Cluster: c, record: record, options: options, trusted: true, report: report}).run(ctx)
	}
	sets, err := inventory.Sets(ctx, c.client, set.Namespace)
	if len(sets) == 0 {
		return report, err
	}
	if err != nil {
		report.Failures = append(report.Failures, err)
	}
	slices.SortFunc(sets, func(a, b inventory.Set) int { return cmp.Compare(a.Name, b.Name) })
	for _, each := range sets {
		trusted := each.Namespace == cmp.Or(set.Namespace, inventory.DefaultNamespace)
		record, err := inventory.Read(ctx, c.client, each)
		if err == nil && record.Exists() {
			err = (&driftCheck{Cluster: c, record: record, options: options, trusted: trusted, report: report}).run(ctx)
		}
		if err != nil {
			report.Failures = append(report.Failures, fmt.Errorf("set %s: %w", Set(each).ShortName(), err))
		}
	}
	return report, nil
}

// driftCheck is the check of one set.
type driftCheck struct {
	*Cluster
	record  *inventory.Stored
	options DriftOptions
	trusted bool
	report  *DriftReport
	// unread are the secrets that the revision needs, and that may not be read.
	unread    unread.Secrets
	unchecked []string
}

var errUntrusted = errors.New("its record is in another namespace")

func (d *driftCheck) warn(format string, args ...any) {
	d.report.Warnings = append(d.report.Warnings, "set "+Set(d.record.Set).ShortName()+" "+fmt.Sprintf(format, args...))
}

func (d *driftCheck) run(ctx context.Context) error {
	state, err := d.liveState(ctx)
	var compared run.Comparison
	if err == nil {
		compared, err = d.compareReadable(ctx, state)
	}
	for _, what := range d.unchecked {
		d.report.Unchecked = append(d.report.Unchecked, "set "+Set(d.record.Set).ShortName()+": "+what)
	}
	found := compared.Drifts
	if errors.Is(err, run.ErrAtWork) {
		d.warn("was passed over, since %v", err)
		d.report.Partial++
		return nil
	}
	remaining := found
	if err == nil {
		d.report.Checked++
		for _, unchecked := range compared.Unchecked {
			d.report.Failures = append(d.report.Failures, object.InvalidInput.Errorf("set %s: %s", d.record.Set.ShortName(), unchecked))
		}
		if slices.ContainsFunc(state.Unknown, d.record.Lists) || len(d.unchecked) > 0 {
			d.report.Partial++
		}
		if d.options.Mend && len(found) > 0 {
			remaining, err = d.mend(ctx, state, found)
		}
	}
	d.report.Drifted, d.report.Remaining = append(d.report.Drifted, found...), append(d.report.Remaining, remaining...)
	return err
}

// liveState has no plan, and only unknown phases, where the record is all that there is to go by.
func (d *driftCheck) liveState(ctx context.Context) (revision.State, error) {
	unknown, live := revision.State{Unknown: []object.Phase{object.Base, object.PostHelm}}, d.record.History.Latest()
	secrets := d.options.Secrets
	if !d.trusted {
		secrets = func(context.Context, map[string]string) (map[string]string, error) { return nil, errUntrusted }
	}
	switch {
	case d.record.Locked() || d.record.IsPaused():
		return unknown, run.ErrAtWork
	case live.Slot == 0:
		d.warn("has no stored revision, so only deleted objects and fields set by hand are found: apply it with a History of 1 or more")
		return unknown, nil
	}
	state, err := d.readState(ctx, secrets)
	if errors.Is(err, errUntrusted) {
		d.warn("needs secret values, so only deleted objects and fields set by hand are found: name its record's namespace, %s, to have them fetched", d.record.Set.Namespace)
		return unknown, nil
	}
	if tornDown := slices.DeleteFunc(slices.Clone(d.record.TornDown), func(ref object.Ref) bool { return !release.Is(ref) }); err == nil && len(tornDown) > 0 {
		state.Plan = state.Plan.Holding(tornDown) // a run leaves out any other object by itself
	}
	return state, err
}

// readState takes a secret that it may not read to be as the cluster has it.
func (d *driftCheck) readState(ctx context.Context, secrets SecretSource) (revision.State, error) {
	d.unread = unread.Secrets{}
	var assumed map[string]string
	lenient := func(ctx context.Context, references map[string]string) (values map[string]string, err error) {
		if secrets != nil {
			values, err = secrets(ctx, references)
		}
		missing, err := UnreadSecrets(err)
		maps.Copy(d.unread, missing)
		values = unread.Secrets(missing).Beside(values)
		for key := range missing {
			values[key] = cmp.Or(assumed[key], values[key])
		}
		return values, err
	}
	state, err := d.stateOf(ctx, d.record, d.record.History.Latest(), lenient)
	if err != nil || len(d.unread) == 0 {
		return state, err
	}
	d.unchecked, assumed = d.unread.Messages(state.Plan), d.unread.Assume(ctx, d.client, state.Plan)
	if better, err := d.stateOf(ctx, d.record, d.record.History.Latest(), lenient); err == nil {
		return better, nil
	}
	return state, nil
}

func (d *driftCheck) compareReadable(ctx context.Context, state revision.State) (run.Comparison, error) {
	live := d.record.History.Latest().Number
	compared, err := d.compare(ctx, state, live)
	if err == nil || state.Plan == nil || errors.Is(err, run.ErrAtWork) {
		return compared, err
	}
	held, unchecked := d.unreadable(ctx, state.Plan, d.unread, nil)
	if len(held) == 0 {
		return compared, err
	}
	state.Plan, d.unchecked = state.Plan.Holding(held), append(d.unchecked, unchecked...)
	return d.compare(ctx, state, live)
}

func (d *driftCheck) compare(ctx context.Context, state revision.State, live int) (all run.Comparison, _ error) {
	var faults []error
	for _, phase := range slices.Concat(state.Phases, state.Unknown) {
		var found run.Comparison
		var err error
		if slices.Contains(state.Phases, phase) {
			found, err = d.runner.Drift(ctx, run.Request{Plan: state.Plan, Phase: phase, Revision: &run.FromRevision{Latest: live, Pins: state.Pins}})
		} else {
			found.Drifts, err = d.runner.DriftByRecord(ctx, d.record, phase)
		}
		if errors.Is(err, run.ErrAtWork) {
			return run.Comparison{}, err
		}
		all.Drifts, all.Unchecked, faults = append(all.Drifts, found.Drifts...), append(all.Unchecked, found.Unchecked...), append(faults, err)
	}
	for i := range all.Drifts {
		all.Drifts[i].Set = d.record.Set.Name
	}
	return all, object.Join(faults...)
}

func (d *driftCheck) mend(ctx context.Context, state revision.State, found []object.Drift) ([]object.Drift, error) {
	live := d.record.History.Latest()
	switch {
	case !d.trusted:
		d.warn("was not mended: name its record's namespace, %s, if you trust it", d.record.Set.Namespace)
		return found, nil
	case len(d.unread)+len(d.unchecked) > 0:
		return found, object.ApplyFailed.Errorf("it was not mended, since that takes the right to read all its secrets")
	case state.Plan == nil:
		d.warn("was not mended: apply its files again")
		return found, nil
	case d.record.IsBeingDeleted():
		d.warn("was not mended, since its deletion has begun: delete it again, or apply it")
		return found, nil
	case !live.IsGood():
		d.warn("was not mended, since its revision %d has not succeeded: apply it again, or roll it back", live.Number)
		return found, nil
	}
	applied := &object.Report{}
	state.Plan.JobsHaveRun = true
	err := d.applyState(ctx, state, run.FromRevision{Latest: live.Number}, ApplyOptions{Origin: Origin{Caller: d.options.Caller}}, applied)
	if d.report.Warnings = append(d.report.Warnings, applied.Warnings...); err != nil {
		return found, fmt.Errorf("it could not be mended: %w", err)
	}
	remaining, err := d.compare(ctx, state, max(live.Number, applied.Revision))
	if err != nil {
		return found, fmt.Errorf("it could not be checked after it was mended: %w", err)
	}
	return remaining.Drifts, nil
}
