package rendering

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file takes a release's objects from its chart.

func (s *Source) render(ctx context.Context, r *Rendering) error {
	result, failure := s.run(ctx, r, false)
	if helm.IsChartFault(failure) && (r.Decoys != nil || result.ReadSecrets) {
		failure = s.withoutSecrets(ctx, r, failure)
	}
	r.IsFresh, r.AsksCapabilities, r.Lookups = true, result.AsksCapabilities, result.Lookups
	crds, err := r.crdsIn(result)
	r.Kinds = bundle.Definitions(crds)
	record := &release.Record{}
	if failure != nil || err != nil {
		return errors.Join(failure, err)
	}
	if err := json.Unmarshal(result.Release, record); err != nil {
		return err
	}
	defer r.addShared(crds)

	if r.State.IsIntact() && r.isSameAs(record, result.HasSubcharts) {
		if err := r.keepLatest(); err != nil {
			return err
		}
		maps.Copy(r.Kinds, bundle.Definitions(crds))
		// After an upgrade of the cluster, the same chart may give a newer version of a kind.
		if record.Manifest == r.latest.Manifest || !s.lacksKind(ctx, r) {
			return nil
		}
		r.AsksCapabilities = true
	}
	action := Install
	if r.Pin != nil {
		action = Rollback
	} else if r.State.WasDeployed() {
		action = Upgrade
	}
	if err := s.keepPasswords(ctx, r, record); err != nil {
		return err
	}
	if err := s.findSecrets(ctx, r, record, result.ReadSecrets); err != nil {
		return err
	}
	if err := r.read(record); err != nil {
		return err
	}
	return r.propose(action, record)
}

func (s *Source) run(ctx context.Context, r *Rendering, withDecoys bool) (helm.Result, error) {
	archive, err := s.fetch(ctx, r)
	if err != nil {
		return helm.Result{}, err
	}
	values := r.Release.Values
	if withDecoys && r.Decoys != nil {
		values = r.Decoys
	}
	return s.Workers.Render(ctx, helm.Job{
		Namespace: r.Namespace, Name: r.Name, Chart: archive, Values: values, Decoys: withDecoys, Patches: r.Release.Patches, SkipCRDs: r.Release.SkipCRDs,
		APIVersions: r.APIVersions, Revision: r.State.Latest().Number + 1, IsUpgrade: r.State.WasDeployed(),
	})
}

// addCRDs gives a stored rendering the chart's crds/, of which a revision has only a part.
func (s *Source) addCRDs(ctx context.Context, r *Rendering) error {
	result, failure := s.run(ctx, r, false)
	crds, err := r.crdsIn(result)
	r.addShared(crds)
	return errors.Join(failure, err)
}

func (r *Rendering) crdsIn(result helm.Result) ([]*bundle.Object, error) {
	return r.parse(bundle.Rendered{Text: result.CRDs, Of: r.Object, Claim: marks.Shared})
}

// addShared leaves out what the templates have too.
func (r *Rendering) addShared(objects []*bundle.Object) {
	objects = slices.DeleteFunc(objects, func(shared *bundle.Object) bool {
		shared.HoldsSecretValue = shared.HoldsSecretValue && r.Release.Patches != nil // no value reaches crds/
		return slices.ContainsFunc(r.Objects, func(o *bundle.Object) bool { return o.ID() == shared.ID() })
	})
	r.Objects = append(r.Objects, objects...)
	maps.Copy(r.Kinds, bundle.Definitions(objects))
}

func sourceOf(spec *bundle.Release) chart.Source {
	return chart.Source{Chart: spec.Chart, Repository: spec.Repository, Version: spec.Version, Username: spec.Username, Password: spec.Password}
}

// fetch returns the archive of the resolved version, which on a way back may no longer be the one that its source resolves to.
func (s *Source) fetch(ctx context.Context, r *Rendering) ([]byte, error) {
	switch {
	case r.Release.Archive != nil:
		return r.Release.Archive, nil
	case r.Release.ArchiveDigest != "" || r.Release.Chart == "":
		return nil, object.InvalidInput.Errorf("Helm no longer has that revision of the release, and the chart was too large to store with the set's: apply its files again")
	}
	source := sourceOf(r.Release)
	fetched, err := s.Charts.Fetch(ctx, source)
	if err != nil || r.Pin == nil || r.Resolved == (chart.ResolvedVersion{}) || fetched.ResolvedVersion == r.Resolved {
		return fetched.Data, err
	}
	source.Version = r.Resolved.Version
	if fetched, err = s.Charts.Fetch(ctx, source); err != nil || fetched.ResolvedVersion != r.Resolved {
		return nil, object.InvalidInput.Errorf("neither Helm's history nor %s still has version %s of the chart as it was applied: publish it again, or choose another revision",
			sourceOf(r.Release), r.Resolved.Version)
	}
	return fetched.Data, nil
}

// CheckSources refuses each release whose chart has a malformed address or version. It uses no network.
func CheckSources(plan *bundle.Plan) error {
	var faults []error
	for _, o := range plan.Objects {
		if o.Release == nil || o.Release.ArchiveDigest != "" {
			continue
		}
		err := sourceOf(o.Release).Check()
		if err == nil {
			continue
		}
		field := "spec.chart"
		if errors.Is(err, chart.ErrBadVersion) {
			field = "spec.version"
		}
		entry := o.Entry(object.Failed)
		entry.Line, entry.Cause = o.LineOf(field), err.Error()
		faults = append(faults, entry.Err(object.InvalidInput))
	}
	return object.Join(faults...)
}
