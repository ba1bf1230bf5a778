package run

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/drift"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// ErrAtWork means that a run is changing the set, which is no drift.
var ErrAtWork = errors.New("a run is at work on it")

// Drift compares a phase of the revision that is live with the cluster, and writes nothing.
// Only an object that the record cannot vouch for costs a request of its own.
func (p Pass) Drift(ctx context.Context) (drifts []object.Drift, _ error) {
	p.Client.Hide(p.Plan.Masker())
	p.DryRun, p.rendersNothing = true, true
	c, err := p.survey(ctx)
	if c.engine != nil && c.engine.Record.Locked() || errors.Is(err, errOvertaken) {
		return nil, ErrAtWork
	}
	if err != nil {
		return nil, err
	}
	type finding struct {
		*step
		drifts []object.Drift
		err    error
	}
	var findings []*finding
	for _, s := range c.steps {
		if s.GroupKind() != kinds.Job { // one that has run may well be gone
			findings = append(findings, &finding{step: s})
		}
	}
	memory.Each(findings, (*finding).weight, func(f *finding) { f.drifts, f.err = p.driftOf(ctx, c, f.step) })
	var faults []error
	for _, f := range findings {
		drifts = append(drifts, f.drifts...)
		if f.err != nil {
			faults = append(faults, object.ClassOf(f.err).Errorf("%s: %s", f.Ref, p.Plan.Mask(f.err.Error())))
		}
	}
	for i := range drifts {
		drifts[i].Cause = p.maskAny(drifts[i].Cause)
		for j, field := range drifts[i].Fields {
			drifts[i].Fields[j].Path = p.maskAny(field.Path)
		}
	}
	return drifts, object.Join(faults...)
}

func (p Pass) maskAny(text string) string {
	if text == "" {
		return ""
	}
	return p.Plan.Mask(text)
}

func (p Pass) driftOf(ctx context.Context, c *Changes, s *step) ([]object.Drift, error) {
	found := object.Drift{Ref: s.Ref}
	switch live := s.target.Live; {
	case s.unread != nil:
		return nil, s.unread
	case live == nil || live.Terminating():
		found.Deleted = true
		return []object.Drift{found}, nil
	case s.chart != nil:
		return p.Releases.Drift(ctx, s.chart.Change, s.ownership.Role == ownership.Owner)
	}
	comparison := drift.Comparison{
		Live: s.target.Live, Manager: s.ownership.Manager, Nulls: s.target.Nulls, Owned: s.ownership.Role == ownership.Owner,
		Unfinished: c.engine.Record.History.Latest().Phases[p.Phase].Ending != inventory.Succeeded,
	}
	if s.Outcome == object.Planned {
		if !s.target.Live.HasBody {
			s.target.Live, s.unread = p.Client.Get(ctx, s.target.At)
			if s.target.Live == nil {
				return p.driftOf(ctx, c, s)
			}
		}
		switch tried := p.try(ctx, c, s); {
		case tried.refusal != nil && !kube.IsInvalid(tried.refusal):
			return nil, tried.refusal
		case tried.refusal != nil:
			found.Cause = fmt.Sprintf("its manifest no longer applies: %v", tried.refusal)
		case tried.Outcome == object.Recreated, tried.Unmet && s.target.Recorded.UID != string(s.target.Live.UID):
			found.Cause = "it differs in a field that cannot be changed in place"
		case !tried.Unmet:
			comparison.Live, comparison.Applied = s.target.Live, tried.After
		}
	}
	found.Fields = comparison.Fields()
	if len(found.Fields) == 0 && found.Cause == "" {
		return nil, nil
	}
	return []object.Drift{found}, nil
}

// DriftByRecord is for a phase whose plan is not stored. It finds what is gone, and the fields that were set by hand.
func (p Pass) DriftByRecord(ctx context.Context, record *inventory.Stored) (drifts []object.Drift, _ error) {
	var (
		entries   []inventory.Entry
		addresses []kube.Address
	)
	for _, entry := range record.Entries {
		if entry.Phase != p.Phase || entry.Released || entry.UID == "" || entry.GroupKind() == kinds.Job {
			continue
		}
		if entry.GroupKind() == kinds.HelmRelease {
			found, err := p.Releases.DriftByRecord(ctx, entry)
			drifts = append(drifts, found...)
			if err != nil {
				return drifts, err
			}
			continue
		}
		switch at, err := p.Client.Locate(ctx, entry.Ref); {
		case errors.Is(err, kube.ErrNotServed):
			drifts = append(drifts, object.Drift{Ref: entry.Ref, Deleted: true})
		case err != nil:
			return drifts, err
		default:
			entries, addresses = append(entries, entry), append(addresses, at)
		}
	}
	for i, reading := range p.Client.Read(ctx, addresses, func(schema.GroupKind) bool { return false }) {
		if reading.Err != nil {
			return drifts, fmt.Errorf("%s: %w", entries[i].Ref, reading.Err)
		}
		found := object.Drift{Ref: entries[i].Ref, Deleted: reading.Live == nil}
		if !found.Deleted && entries[i].Role != inventory.Patcher {
			found.Fields = drift.SetByHand(reading.Live)
		}
		if found.Deleted || len(found.Fields) > 0 {
			drifts = append(drifts, found)
		}
	}
	return drifts, nil
}
