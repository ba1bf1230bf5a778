package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/hook"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file asks the source for the objects of the plan's releases.

func (r *Run) resolveReleases(ctx context.Context) error {
	r.elsewhere = map[object.ID]func() (*rendering.Rendering, error){}
	r.lookAtCRDs(ctx)
	var refs []object.Ref
	for _, o := range r.Plan.Objects {
		switch {
		case o.Release == nil:
		case o.Phase == r.Phase:
			r.releases, refs = append(r.releases, r.newReleaseStep(o)), append(refs, o.Ref)
		default:
			r.elsewhere[o.ID()] = sync.OnceValues(func() (*rendering.Rendering, error) {
				defer memory.OpenRelease()()
				return r.Source.Resolve(ctx, r.requestFor(o, release.Read(ctx, r.Client, o.Ref)[0]))
			})
		}
	}
	if len(refs)+len(r.elsewhere) > 0 && r.engine.Mode == apply.Forward {
		if err := r.Source.Workers.Check(); err != nil {
			return err
		}
	}
	for i, state := range release.Read(ctx, r.Client, refs...) {
		r.releases[i].want = &rendering.Rendering{Request: r.requestFor(r.releases[i].manifest, state)}
	}
	if r.delivery != inventory.Due { // which only reports the releases
		return nil
	}
	defer r.Source.Workers.Hold()()
	if err := r.resolveWithinMemory(ctx); err != nil {
		return err
	}
	r.resolveWithOthersKinds(ctx)
	// A lookup may find, by then, what another step makes.
	return r.failRenderings(func(s *releaseStep) bool { return len(s.want.Lookups) == 0 })
}

func (r *Run) requestFor(o *bundle.Object, state *release.State) rendering.Request {
	record, sensitive := r.engine.Record, *o
	// A secret may be in the credentials alone, which no object gets.
	sensitive.HoldsSecretValue = o.HoldsSecretValue && (o.Release.Password == "" || r.Plan.Reveals(string(o.Release.Values)+string(o.Release.Patches)))
	sensitive.HoldsSecretValue = sensitive.HoldsSecretValue || slices.ContainsFunc(record.Entries, func(e inventory.Entry) bool { return e.Secret && e.ID() == o.ID() })
	request := rendering.Request{Object: &sensitive, State: state, Decoys: r.Plan.DecoyValues(o), LiveCRDs: r.crds.read}
	request.Last = cmp.Or(record.History.Latest().Phases[o.Phase].Releases.Of(o.Ref), record.Completed.Releases.Of(o.Ref))
	if i := slices.IndexFunc(record.Entries, func(e inventory.Entry) bool { return e.ID() == o.ID() && !e.Released }); i >= 0 {
		request.Applied = rendering.ChartName{Name: record.Entries[i].Chart, Version: record.Entries[i].Version}
	}
	if r.engine.Mode != apply.Forward {
		request.Pin = new(r.pins.Of(o.Ref))
	}
	for _, member := range record.MembersOf(o.Ref) {
		if member.Shared && member.GroupKind() == kinds.CRD {
			request.CRDs = append(request.CRDs, member.Ref)
			request.CRDsInDoubt = request.CRDsInDoubt || member.Role == inventory.Owner && member.UID == ""
		}
	}
	request.APIVersions = rendering.APIVersionsOf(r.Plan.DefinitionsIn(object.Base))
	if o.Phase == object.PostHelm {
		request.APIVersions = append(request.APIVersions, rendering.APIVersionsOf(r.Plan.DefinitionsIn(object.PostHelm))...)
	}
	return request
}

func (s *releaseStep) resolve(ctx context.Context) {
	s.awaitTurn(ctx)
	defer memory.OpenRelease()()
	s.resolveNow(ctx)
}

// awaitTurn waits until nobody else is at work on the release.
func (s *releaseStep) awaitTurn(ctx context.Context) {
	r, before := s.run, s.want.State
	if s.fault = nil; r.DryRun {
		return
	}
	state, err := before.AwaitTurn(ctx, r.Client, r.engine.Record.Keys(), s.want.Timeout())
	if s.fault, s.hasWaited = err, state != before; err == nil {
		s.want.State = state
	}
}

func (s *releaseStep) resolveNow(ctx context.Context) {
	switch r, request := s.run, s.want.Request; {
	case s.fault != nil:
	case r.onlyCompares:
		s.want, s.fault = r.Source.Stored(ctx, request)
	default:
		latest := request.State.Latest()
		request.Resumes = latest.IsPending() && hook.NewProgress(r.engine, r.Invocation, s.ID(), latest.Number, "").HasBegun()
		s.want, s.fault = r.Source.Resolve(ctx, request)
	}
}

// resolveWithOthersKinds renders again the charts that have missed a kind which another release is about to bring.
func (r *Run) resolveWithOthersKinds(ctx context.Context) {
	fresh := slices.DeleteFunc(slices.Clone(r.releases), func(s *releaseStep) bool { return !s.want.IsFresh })
	renderings := r.baseRenderings()
	for _, s := range r.releases {
		renderings = append(renderings, s.want)
	}
	_ = parallel.Each(fresh, func(s *releaseStep) error {
		var brought []string
		for _, other := range renderings {
			if other != s.want && r.bringsKinds(ctx, other) {
				brought = append(brought, rendering.APIVersionsOf(other.Kinds)...)
			}
		}
		if s.want.APIVersions = slices.Concat(s.want.APIVersions, brought); s.want.Misses.AnyOf(brought) {
			s.resolve(ctx)
		}
		return nil
	})
}

// bringsKinds reports a chart that defines a kind or version which the cluster does not serve yet.
func (r *Run) bringsKinds(ctx context.Context, of *rendering.Rendering) bool {
	var defined []schema.GroupVersionKind
	for kind, definition := range of.Kinds {
		for version := range definition.Versions {
			defined = append(defined, kind.WithVersion(version))
		}
	}
	served, _ := r.Client.LookupAll(ctx, defined) // the run reports the failure when it looks again
	return len(served) < len(defined)
}

// baseRenderings are for a dry run of the post-Helm phase, which may come before the base phase has brought its kinds and namespaces.
func (r *Run) baseRenderings() (renderings []*rendering.Rendering) {
	if r.DryRun && r.Phase == object.PostHelm && !r.onlyCompares {
		renderings, _ = r.otherPhasesRenderings()
	}
	return renderings
}

func (r *Run) otherPhasesRenderings() (renderings []*rendering.Rendering, failed object.Ref) {
	others := slices.DeleteFunc(slices.Clone(r.Plan.Objects), func(o *bundle.Object) bool { return r.elsewhere[o.ID()] == nil })
	_ = parallel.Each(others, func(o *bundle.Object) error { _, err := r.elsewhere[o.ID()](); return err })
	for _, o := range others {
		other, err := r.elsewhere[o.ID()]()
		if renderings = append(renderings, other); err != nil {
			failed = o.Ref
		}
	}
	return renderings, failed
}

// lookElsewhere renders the other phase's charts if this one lets an object go, which may be moving to one of them.
func (r *Run) lookElsewhere() {
	if len(r.elsewhere) == 0 || r.onlyCompares || len(r.candidates()) == 0 {
		return
	}
	others, failed := r.otherPhasesRenderings()
	if r.compose(others...); failed.Name != "" {
		r.doubt = "the chart of " + failed.String() + " cannot be rendered yet"
	}
}

func (r *Run) failRenderings(isFinal func(*releaseStep) bool) error {
	var faults []error
	for _, s := range r.releases {
		if s.fault != nil && isFinal(s) {
			if len(s.want.Lookups) > 0 {
				s.fault = errors.Join(s.fault, errLookup)
			}
			r.fail(s.step, s.fault)
			s.Cause = strings.ReplaceAll(s.Cause, "\n", "; ")
			r.Tell(s.Entry)
			faults = append(faults, s.Failure())
		}
	}
	return object.Join(faults...)
}

var errLookup = errors.New("if its lookup needs what the bundle makes, annotate the release " + marks.After)

// recordedEntries adds to the record what only Helm's revisions list, as after someone's own upgrade.
func (r *Run) recordedEntries() map[inventory.Key]inventory.Entry {
	entries := r.engine.Record.Entries
	for _, s := range r.releases {
		entries = slices.Concat(entries, s.members())
	}
	byKey := make(map[inventory.Key]inventory.Entry, len(entries))
	for _, entry := range entries {
		byKey[entry.Key()] = entry
	}
	return byKey
}

func (s *releaseStep) members() []inventory.Entry {
	return prune.Members(s.run.engine.Record.Record, inventory.Entry{Ref: s.Ref, Phase: s.Phase, Secret: s.want.HoldsSecretValue}, s.want.Previous)
}

// renderingOf returns nil for a release whose objects are not known.
func (r *Run) renderingOf(id object.ID) *rendering.Rendering {
	if i := slices.IndexFunc(r.releases, func(s *releaseStep) bool { return s.ID() == id }); i >= 0 && r.releases[i].fault == nil {
		return r.releases[i].want
	}
	if resolve := r.elsewhere[id]; resolve != nil && !r.onlyCompares {
		if other, err := resolve(); err == nil {
			return other
		}
	}
	return nil
}
