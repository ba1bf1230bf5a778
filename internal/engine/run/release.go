package run

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/eksapply/eksapply/internal/engine/hook"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// releaseStep is the step of a HelmRelease: the steps of its objects, between its hooks and the writes of Helm's record.
type releaseStep struct {
	*step
	run  *Run
	want *rendering.Rendering
	// fault is why the chart could not be rendered.
	fault error
	// hasWaited means that someone else was at work on the release when the run began.
	hasWaited bool
	// isLate means that the chart looks up what an earlier step makes, and so is rendered again when its turn comes.
	isLate bool

	objects  []*step
	sequence []operation
	metadata release.Metadata
	// takesFrom are the releases whose objects it takes over.
	takesFrom []object.Ref

	progress *hook.Progress
	// hasBegun means that the release has a revision of this run's, and leftPending that it waits for the next invocation.
	hasBegun, leftPending bool
}

func (r *Run) newReleaseStep(o *bundle.Object) *releaseStep {
	s := &releaseStep{step: newStep(o), run: r}
	s.action = applyRelease{s}
	return s
}

// makeReleaseSteps makes the steps of the releases' objects, and returns why there can be none.
func (r *Run) makeReleaseSteps(releases []*releaseStep, found resources) (faults []error) {
	for _, s := range releases {
		for _, o := range s.want.Objects {
			if resource, served := found[o.GroupVersionKind()]; served && !resource.Namespaced {
				o.Namespace = ""
			}
		}
	}
	r.compose()
	holders := map[object.ID]object.Ref{}
	for _, o := range r.renderedObjects() {
		if o.Owner.Claim == marks.Whole && holders[o.ID()].Name == "" {
			holders[o.ID()] = o.Owner.Release
		}
	}
	for _, s := range releases {
		r.desired.MarkAutoscaled(s.want.Objects)
		s.target.Live = s.want.State.Live()
		if err := s.makeObjectSteps(found, holders); err != nil {
			r.fail(s.step, err)
			faults = append(faults, s.Failure())
		}
	}
	r.index()
	return faults
}

func (s *releaseStep) makeObjectSteps(found resources, holders map[object.ID]object.Ref) error {
	r, previous := s.run, map[object.ID]bool{}
	for _, member := range s.members() {
		previous[member.ID()] = member.UID != "" || s.want.State.IsIntact() && !member.Unconfirmed && !member.Shared
	}
	// A late rendering comes after the steps that went ahead of the release.
	ahead := slices.DeleteFunc(s.objects, func(early *step) bool { return early.within != nil || early.Outcome == object.Planned })
	s.objects = slices.Clone(ahead)
	for _, o := range s.want.Objects {
		manifest, holder := r.manifests.Find(o.ID()), holders[o.ID()]
		switch isShared := o.Owner.Claim == marks.Shared; {
		case slices.ContainsFunc(ahead, func(early *step) bool { return early.ID() == o.ID() }):
			continue
		case isShared && (holder.Name != "" || o.GroupKind() == kinds.Namespace && manifest != nil && manifest.Phase == r.Phase):
			continue
		case !isShared && holder != s.Ref:
			return object.InvalidInput.Errorf("its chart has %s, and so has that of %s: give it another name in the values, or turn it off in one", o.Ref, holder)
		}
		member := r.newObjectStep(o)
		member.target.Patch, member.target.WasListed, member.target.WasInstalled = manifest, previous[o.ID()], s.want.State.Exists()
		if !s.goesAhead(o) {
			member.within = s.step
		}
		mayCome := !kinds.BuiltIn(o.GroupKind()) && (len(s.want.PreHooks) > 0 || len(r.manifests.After(s.manifest)) > 0)
		if !member.locate(found) && !mayCome && !r.onlyCompares {
			return object.InvalidInput.Errorf("its chart has %s, and the cluster does not serve %s of %s: "+
				"add the CRD or its chart to the bundle, or turn the object off in the values", o.Ref, o.Kind, o.APIVersion)
		}
		s.objects = append(s.objects, member)
	}
	return nil
}

// goesAhead reports what is scheduled by itself, before the release: the namespace of Helm's record, and the CRDs that other releases may need.
func (s *releaseStep) goesAhead(o *bundle.Object) bool {
	return o.Owner.Claim == marks.Shared && (o.GroupKind() != kinds.CRD || len(s.run.manifests.After(s.manifest)) == 0) ||
		o.GroupKind() == kinds.Namespace && o.Name == s.Namespace
}

func (s *releaseStep) inside() []*step {
	return slices.DeleteFunc(slices.Clone(s.objects), func(member *step) bool { return member.within == nil })
}

// isShared reports an object that is never deleted.
func (r *Run) isShared(s *step) bool {
	want := r.renderingOf(s.manifest.Owner.Release.ID())
	return s.manifest.Owner.Claim == marks.Shared || want != nil && want.KeepsNamespace(s.manifest.Ref)
}

// leave settles a shared object that is someone else's. Its entry lets a later run notice that it is gone.
func (r *Run) leave(s *step, to string) {
	s.settle(object.Unchanged, s.target.Live)
	s.ownership.LeftTo, s.entry = to, inventory.Entry{Ref: s.Ref, Of: s.manifest.Owner.Release, Phase: r.Phase, Shared: true}
}

func (r *Run) classifyReleases(ctx context.Context) error {
	for _, s := range r.releases {
		s.classify(ctx)
	}
	for _, s := range r.releases {
		s.isLate = s.Outcome == object.Planned && s.looksUpEarlierStep()
	}
	return r.failRenderings(func(s *releaseStep) bool { return !s.isLate && (!r.DryRun || r.Phase == object.Base) })
}

func (s *releaseStep) classify(ctx context.Context) {
	r, state := s.run, s.want.State
	s.entry = r.engine.Record.Index()[s.ID()]
	s.target.Recorded = s.entry
	s.unread = s.decideOwnership(ctx)
	if s.Version, s.PreviousVersion = s.want.To.Version, ""; s.want.From.Version != s.Version && s.fault == nil {
		s.PreviousVersion = s.want.From.Version
	}
	s.leaveCRDs()
	s.metadata = release.Metadata{Marks: s.marks(), Digest: s.want.Digest, Patched: s.manifest.Release.Patches != nil, Writer: r.engine.Record.Set.Key()}
	s.plan()
	for _, member := range s.objects {
		if !member.ownership.TakesOver || member.target.Live == nil {
			continue
		}
		if from := member.target.Live.Marks().Owner(); !from.IsSet() && !slices.Contains(s.takesFrom, from.Release) {
			s.takesFrom = append(s.takesFrom, from.Release)
		}
	}

	entry := s.entry
	isRecorded := entry.Phase == r.Phase && !entry.Released && entry.UID == state.UID() && entry.Role == s.ownership.Role &&
		entry.Manifest == s.want.Digest && entry.Version == s.Version && entry.After == s.manifest.Annotations[marks.After]
	if s.unread == nil && s.fault == nil && isRecorded && s.want.Action == rendering.Keep && s.isLabelled() && len(r.planned(s.objects)) == 0 {
		s.settle(object.Unchanged, s.target.Live)
	}
}

func (s *releaseStep) isLabelled() bool {
	return s.want.IsCurrent() && s.metadata.Equal(s.want.State.Marks())
}

func (s *releaseStep) decideOwnership(ctx context.Context) error {
	engine := s.run.engine
	listings, err := engine.Others.Named(ctx, s.ID(), ownership.SetsOn(s.target.Live))
	if err != nil {
		return err
	}
	facts := ownership.Facts{Keys: engine.Record.Keys(), Live: s.target.Live, Recorded: s.entry, Others: inventory.Held(listings)}
	s.ownership = ownership.DecideRelease(facts, engine.Adopt)
	isAnothers := s.entry.Name == "" && s.target.Live != nil && (s.ownership.Role != ownership.Owner || s.ownership.TakesOver)
	switch {
	case !s.ownership.MayOverwrite():
		return object.InvalidInput.Errorf("a release of this name exists, and eksapply did not install it: turn adopt on to take it over, or choose another name")
	case isAnothers && s.want.From.Name != s.want.To.Name && !engine.Adopt: // the same chart is a rename
		return object.InvalidInput.Errorf("another set has installed a release of this name from the chart %s, whose objects this one would replace: "+
			"choose another name, or turn adopt on if that is meant", s.want.From.Name)
	default:
		return nil
	}
}

// marks returns the ownership metadata that the release is to have.
func (s *releaseStep) marks() release.Marks {
	m, key, prune := s.want.State.Marks(), s.run.engine.Record.Set.Key(), ""
	if annotations := s.manifest.Annotations; annotations.On(marks.Prune) || annotations.Off(marks.Prune) {
		prune = strconv.FormatBool(annotations.On(marks.Prune))
	}
	m.Origin = s.ownership.Origin
	m.Guests = slices.DeleteFunc(m.Guests, func(guest string) bool { return slices.Contains(s.ownership.Absorbs, marks.GuestManager(guest)) })
	if s.ownership.Role == ownership.Owner {
		m.Holder, m.Prune = key, prune
	} else {
		m.Guests, m.Prune = append(m.Guests, key), cmp.Or(prune, m.Prune)
	}
	return m
}

// leaveCRDs gives a shared object that two charts have to the first, and warns of the CRDs that are left to others.
func (s *releaseStep) leaveCRDs() {
	names := map[string][]string{}
	for _, member := range s.objects {
		if member.manifest.Owner.Claim != marks.Shared {
			continue
		}
		isKeeper := func(other *step) bool {
			return other.ID() == member.ID() && !other.manifest.Owner.IsSet() && other.ownership.LeftTo == ""
		}
		if i := slices.IndexFunc(s.run.objects, isKeeper); member.ownership.LeftTo == "" && s.run.objects[i] != member {
			s.run.leave(member, s.run.objects[i].manifest.Owner.Release.String())
		}
		if keeper := member.ownership.LeftTo; keeper != "" && member.GroupKind() == kinds.CRD && !member.manifest.CreateOnly {
			remedy := fmt.Sprintf("to have the chart upgrade it, annotate it %s=%s/%s", marks.ChartOf, s.Namespace, s.Name)
			if live := member.target.Live; live != nil && live.Marks().Owner().Release == s.Ref {
				remedy = "the chart's copy lacks some of its fields, so apply that yourself if it is the newer"
			}
			names[keeper+"; "+remedy] = append(names[keeper+"; "+remedy], member.Name)
		}
	}
	s.Warnings = nil
	if s.want.Action != rendering.Keep {
		s.Warnings = slices.Clone(s.want.Warnings)
	}
	for _, keeper := range slices.Sorted(maps.Keys(names)) {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s: of its crds/, %s is left to %s", s.Ref, strings.Join(names[keeper], ", "), keeper))
	}
}

func (s *releaseStep) looksUpEarlierStep() bool {
	if len(s.want.Lookups) > 0 && len(s.run.manifests.After(s.manifest)) > 0 {
		return true
	}
	return slices.ContainsFunc(s.want.Lookups, func(path string) bool {
		return slices.ContainsFunc(s.run.scheduled, func(other *step) bool { return other.Outcome == object.Planned && other.target.At.IsReadBy(path) })
	})
}

// candidates returns the objects that the release had, and that its rendering lacks.
func (s *releaseStep) candidates() []inventory.Entry {
	if s.fault != nil || s.unread != nil || s.run.delivery != inventory.Due {
		return nil
	}
	return slices.DeleteFunc(s.members(), func(member inventory.Entry) bool { return member.Shared || s.want.Defines(member.ID()) })
}
