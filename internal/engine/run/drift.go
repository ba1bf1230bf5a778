package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/drift"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// ErrAtWork means that a run is changing the set, which is no drift.
var ErrAtWork = errors.New("a run is at work on it")

// Comparison is what a drift check has found in one phase.
type Comparison struct {
	Drifts []object.Drift
	// Unchecked names the objects that the set keeps without a manifest.
	Unchecked []string
}

// Unchecked names the entries that a plan lacks, and that only a doubt keeps from being pruned.
func Unchecked(entries []inventory.Entry, doubt string) (messages []string) {
	var names []string
	for _, entry := range entries {
		if !entry.Released {
			names = append(names, entry.String())
		}
	}
	if doubt == "" || len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s: not checked, since %s: mend that, and apply", object.FirstFew(names), doubt)}
}

// Drift compares a phase of the revision that is live with the cluster, and writes nothing.
// Only an object that the record cannot vouch for costs a request of its own.
func (c Cluster) Drift(ctx context.Context, request Request) (found Comparison, _ error) {
	c.Client.Hide(request.Plan.Masker())
	r := c.newRun(request)
	r.DryRun, r.onlyCompares = true, true
	err := r.observe(ctx)
	if r.engine != nil && r.engine.Record.Locked() || errors.Is(err, errSetChanged) {
		return found, ErrAtWork
	}
	if err != nil {
		return found, err
	}
	heldBack := slices.DeleteFunc(r.candidates(), func(entry inventory.Entry) bool { return r.doubtOf(entry) == "" })
	found.Unchecked = Unchecked(heldBack, r.Plan.Doubt())
	found.Drifts, err = r.compare(ctx)
	return found, err
}

func (r *Run) compare(ctx context.Context) (drifts []object.Drift, _ error) {
	type finding struct {
		*step
		drifts []object.Drift
		err    error
	}
	var findings []*finding
	for _, listed := range r.listed {
		compared := r.withObjects(listed)
		if listed.manifest.Release != nil {
			if found := r.driftOfRelease(listed); found != nil {
				drifts, compared = append(drifts, *found), nil
			}
			for _, crd := range r.renderingOf(listed.ID()).LostCRDs {
				drifts = append(drifts, object.Drift{Ref: crd, Release: listed.Ref, Deleted: true})
			}
		}
		for _, s := range compared {
			if s.manifest.Release == nil && s.GroupKind() != kinds.Job && !s.spared { // what has run may well be gone
				findings = append(findings, &finding{step: s})
			}
		}
	}
	memory.Each(findings, (*finding).weight, func(f *finding) { f.drifts, f.err = r.driftOf(ctx, f.step) })
	var faults []error
	for _, f := range findings {
		drifts = append(drifts, f.drifts...)
		if f.err != nil {
			faults = append(faults, object.ClassOf(f.err).Errorf("%s: %s", f.Ref, r.Client.Mask(f.err.Error())))
		}
	}
	for i := range drifts {
		drifts[i].Cause = r.Client.Mask(drifts[i].Cause)
		for j, field := range drifts[i].Fields {
			drifts[i].Fields[j].Path = r.Client.Mask(field.Path)
		}
	}
	return drifts, object.Join(faults...)
}

// driftOfRelease returns nil if the release is as the set left it, so that its objects can be compared.
func (r *Run) driftOfRelease(s *step) *object.Drift {
	want, found := r.renderingOf(s.ID()), &object.Drift{Ref: s.Ref}
	// A rotated secret changes the digest, as another set's values do.
	knowsDigest := s.manifest.JSON != nil && !s.manifest.HoldsSecretValue && s.ownership.Role == ownership.Owner
	switch latest := want.State.Latest(); {
	case !want.State.Exists():
		found.Deleted = true
	case !want.State.IsIntact():
		found.Cause = fmt.Sprintf("its Helm revision %d is %s", latest.Number, latest.Status)
	case latest.Digest() == "":
		found.Cause = fmt.Sprintf("someone else made its Helm revision %d", latest.Number)
	case latest.Digest() != want.Digest && knowsDigest:
		found.Cause = fmt.Sprintf("its Helm revision %d has another chart or other values", latest.Number)
	default:
		return nil
	}
	return found
}

func (r *Run) driftOf(ctx context.Context, s *step) ([]object.Drift, error) {
	found := object.Drift{Ref: s.Ref, Release: s.manifest.Owner.Release}
	if s.Outcome == object.Planned && s.target.Live != nil && !s.target.Live.HasBody {
		s.target.Live, s.unread = r.Client.Get(ctx, s.target.At)
	}
	switch refusal, isRefused := errors.AsType[apply.Refusal](s.unread); {
	case isRefused:
		found.Cause = refusal.Error()
		return []object.Drift{found}, nil
	case s.unread != nil:
		return nil, s.unread
	case s.target.Live == nil || s.target.Live.Terminating():
		found.Deleted = true
		return []object.Drift{found}, nil
	}
	comparison := drift.Comparison{
		Live: s.target.Live, Manager: s.ownership.Manager, Nulls: s.target.Nulls, Owned: s.ownership.Role == ownership.Owner, CountsScale: !r.onlyCompares,
		Manifest:   sync.OnceValue(func() map[string]any { return s.target.Body().Object }),
		Unfinished: !s.target.InForce && r.engine.Record.History.Latest().Phases[r.Phase].Ending != inventory.Succeeded,
	}
	if want := r.renderingOf(found.Release.ID()); want != nil {
		comparison.Secrets = want.Secrets
	}
	isPlain := len(s.target.Nulls) == 0 || s.ownership.MayOverwrite()
	if s.Outcome == object.Planned && (!isPlain || !drift.Contains(s.target.Live.Object().Object, s.target.Body().Object)) {
		switch s.tried = r.try(ctx, s); {
		case s.tried.refusal != nil && !kube.IsInvalid(s.tried.refusal):
			return nil, s.tried.refusal
		case s.tried.refusal != nil:
			found.Cause = fmt.Sprintf("its manifest no longer applies: %v", s.tried.refusal)
		case s.tried.Outcome == object.Recreated, s.tried.Unmet && cmp.Or(s.target.Recorded.UID, string(s.target.Live.UID)) != string(s.target.Live.UID):
			found.Cause = "it differs in a field that cannot be changed in place"
		default:
			comparison.Applied = s.tried.After
		}
		s.tried.After = nil // a large bundle's objects would add up
	}
	found.Fields = comparison.Fields()
	if len(found.Fields) == 0 && found.Cause == "" {
		return nil, nil
	}
	return []object.Drift{found}, nil
}

// DriftByRecord is for a phase whose plan is not stored. It finds what is gone, and the fields that were set by hand.
func (c Cluster) DriftByRecord(ctx context.Context, record *inventory.Stored, phase object.Phase) (drifts []object.Drift, _ error) {
	var (
		entries   []inventory.Entry
		addresses []kube.Address
	)
	for _, entry := range record.Entries {
		if entry.Phase != phase || entry.Released || entry.UID == "" || entry.GroupKind() == kinds.Job || record.IsTornDown(entry.ID()) {
			continue
		}
		if entry.GroupKind() == kinds.HelmRelease {
			found, err := c.driftOfRecordedRelease(ctx, record, entry)
			drifts = append(drifts, slices.DeleteFunc(found, func(d object.Drift) bool { return d.Deleted && record.IsTornDown(d.ID()) })...)
			if err != nil {
				return drifts, err
			}
			continue
		}
		switch at, err := c.Client.Locate(ctx, entry.Ref); {
		case errors.Is(err, kube.ErrNotServed):
			drifts = append(drifts, object.Drift{Ref: entry.Ref, Deleted: true})
		case err != nil:
			return drifts, err
		default:
			entries, addresses = append(entries, entry), append(addresses, at)
		}
	}
	for i, reading := range c.Client.Read(ctx, addresses, kube.OnlyMetadata) {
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

func (c Cluster) driftOfRecordedRelease(ctx context.Context, record *inventory.Stored, entry inventory.Entry) ([]object.Drift, error) {
	engine := &apply.Engine{Client: c.Client, Record: record, DryRun: true}
	r := c.alone(ctx, engine, &bundle.Plan{}, recordedRelease(entry), release.Read(ctx, c.Client, entry.Ref)[0])
	r.onlyCompares = true
	r.releases[0].resolve(ctx)
	if err := r.releases[0].replan(ctx); err != nil {
		return nil, err
	}
	return r.compare(ctx)
}
