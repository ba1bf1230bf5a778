package rendering

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file renders a plan's charts outside a run, with or without a cluster. A `lookup` finds decoys in place of a Secret's data.

// Template is one rendering of a release.
type Template struct {
	*Rendering
	// Hooks are the objects of every hook but the tests.
	Hooks []*bundle.Object
	fault error
}

// Templates returns each release of both phases as its next revision would have it. The error comes with those that could be rendered.
func (s *Source) Templates(ctx context.Context, plan *bundle.Plan) ([]*Template, error) {
	defer s.Workers.Hold()()
	var all []*Template
	for _, o := range plan.Objects {
		if o.Release != nil {
			all = append(all, &Template{Rendering: &Rendering{Request: Request{Object: o, State: &release.State{Ref: o.Ref}}}})
		}
	}
	defined := plan.DefinitionsIn(object.Base)
	_ = parallel.Each(all, func(t *Template) error {
		defer memory.OpenRelease()()
		if t.fault = s.prepare(ctx, t); t.fault == nil {
			t.APIVersions = APIVersionsOf(defined)
			t.fault = s.renderTemplate(ctx, t)
		}
		return nil
	})
	// A chart may ask for a kind that another one brings.
	byPhase := map[object.Phase]map[schema.GroupKind]bundle.Definition{object.Base: maps.Clone(defined), object.PostHelm: plan.DefinitionsIn(object.PostHelm)}
	for _, t := range all {
		maps.Copy(byPhase[t.Phase], t.Kinds)
	}
	maps.Copy(byPhase[object.PostHelm], byPhase[object.Base])
	_ = parallel.Each(all, func(t *Template) error {
		if coming := APIVersionsOf(byPhase[t.Phase]); t.Misses.AnyOf(coming) && len(coming) > len(t.APIVersions) {
			defer memory.OpenRelease()()
			t.APIVersions = coming
			t.fault = s.renderTemplate(ctx, t)
		}
		return nil
	})
	var faults []error
	for _, t := range all {
		faults = append(faults, t.failure(plan))
	}
	return slices.DeleteFunc(all, func(t *Template) bool { return t.fault != nil }), object.Join(faults...)
}

func (t *Template) failure(plan *bundle.Plan) error {
	if t.fault == nil {
		return nil
	}
	entry := t.Entry(object.Failed)
	entry.Cause = plan.Mask(t.fault.Error())
	return entry.Err(object.ClassOf(t.fault))
}

// prepare gives the release its state, and its chart for good.
func (s *Source) prepare(ctx context.Context, t *Template) error {
	if s.Client != nil {
		begun, err := s.begin(ctx, Request{Object: t.Object, State: release.Read(ctx, s.Client, t.Ref)[0]})
		if err == nil { // else it is rendered as for an install
			t.Rendering = begun
		}
	}
	if err := s.identify(ctx, t.Rendering); err != nil {
		return err
	}
	o, spec := *t.Object, *t.Release
	archive, err := s.fetch(ctx, t.Rendering)
	spec.Archive, o.Release, t.Object, t.past = archive, &spec, &o, past{}
	return err
}

func (s *Source) renderTemplate(ctx context.Context, t *Template) error {
	defer s.trim(t)
	result, err := s.run(ctx, t.Rendering, true)
	t.Misses, t.Lookups = result.Misses, result.Lookups
	record := result.Record
	if err != nil {
		return err
	}
	if err := t.take(record); err != nil {
		t.parsesSchemas = true
		_, failure := s.run(ctx, t.Rendering, true)
		return cmp.Or(failure, err)
	}
	crds, err := t.crdsIn(result)
	t.addShared(crds)
	t.addNamespace()
	t.warnOfUnknownValues(result.UnknownValues)
	if err == nil && result.ReadSecrets {
		var other []*bundle.Object
		other, err = s.renderAgain(ctx, t.Rendering, true)
		t.Secrets = mask.Differing(bodiesOf(t.allOf(record)), bodiesOf(other))
	}
	return err
}

func (s *Source) trim(t *Template) {
	if !s.DropsBulk {
		return
	}
	for _, o := range slices.Concat(t.Objects, t.Hooks) {
		o.DropBulk()
	}
}

func (t *Template) take(record *release.Record) error {
	if err := t.read(record); err != nil {
		return err
	}
	hooks, err := Hooks(t.Object, record, "", t.State.Latest().Number+1)
	t.Hooks = nil
	for _, hook := range hooks {
		if slices.ContainsFunc(hook.Events, func(event string) bool { return event != "test" }) {
			t.Hooks = append(t.Hooks, hook.Objects...)
		}
	}
	return err
}

// Relatives returns the release in its other states: first installed, upgraded once more, and as each stored revision has it.
func (s *Source) Relatives(ctx context.Context, t *Template) (installed, upgraded *Template, stored []*Template, err error) {
	defer memory.OpenRelease()()
	in := func(revisions ...release.Revision) *Template {
		request := t.Request
		request.State = &release.State{Ref: t.Ref, Revisions: revisions}
		return &Template{Rendering: &Rendering{Request: request}}
	}
	installed, upgraded = in(), in(release.Revision{Number: t.State.Latest().Number + 1, Status: release.Deployed})
	if err := s.renderTemplate(ctx, installed); err != nil {
		return nil, nil, nil, fmt.Errorf("%s: %w", t.Ref, err)
	}
	// A chart may refuse an upgrade that finds none of its Secrets.
	if s.renderTemplate(ctx, upgraded) != nil {
		upgraded = installed
	}
	stored, err = s.StoredTemplates(ctx, t.Object, t.State)
	return installed, upgraded, stored, err
}

// StoredTemplates returns the objects and hooks of each revision that Helm has of a release, less the retries of one.
func (s *Source) StoredTemplates(ctx context.Context, of *bundle.Object, state *release.State) (stored []*Template, _ error) {
	last := &release.Record{}
	for record, err := range release.Records(ctx, s.Client, state.Revisions) {
		if err == nil && slices.Equal(documentsOf(record), documentsOf(last)) {
			continue
		}
		last = record
		t := &Template{Rendering: &Rendering{Request: Request{Object: of, State: state}}}
		if err == nil {
			err = t.take(record)
		}
		if err != nil {
			return stored, fmt.Errorf("%s: %w", of.Ref, err)
		}
		s.trim(t)
		stored = append(stored, t)
	}
	return stored, state.Err
}
