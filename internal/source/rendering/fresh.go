package rendering

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/render/helm"
)

// This file takes a release's objects from its chart.

func (s *Source) render(ctx context.Context, r *Rendering) error {
	result, failure := s.runMasked(ctx, r)
	r.IsFresh, r.Misses, r.Lookups = true, result.Misses, result.Lookups
	crds, err := r.crdsIn(result)
	r.Kinds = bundle.Definitions(crds)
	record := result.Record
	if failure != nil || err != nil {
		return errors.Join(failure, err)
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
		r.Misses.All = true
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
		return cmp.Or(s.helmsFault(ctx, r), err)
	}
	r.warnOfUnknownValues(result.UnknownValues)
	return r.propose(action, record)
}

func (s *Source) runMasked(ctx context.Context, r *Rendering) (helm.Result, error) {
	result, failure := s.run(ctx, r, false)
	if helm.IsChartFault(failure) && (r.Decoys != nil || result.ReadSecrets) {
		failure = s.withoutSecrets(ctx, r, failure)
	}
	return result, failure
}

// helmsFault returns what Helm finds in a rendering that cannot be read, once it parses all of it. Its words name the file, and are masked.
func (s *Source) helmsFault(ctx context.Context, r *Rendering) error {
	r.parsesSchemas = true
	_, failure := s.runMasked(ctx, r)
	return failure
}

func (r *Rendering) warnOfUnknownValues(keys []string) {
	for _, key := range keys {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s: its chart neither defines nor mentions the value %q: check its spelling and indentation", r.Ref, key))
	}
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
		KubeVersion: s.KubeVersion, APIVersions: r.APIVersions, Revision: r.State.Latest().Number + 1, IsUpgrade: r.State.WasDeployed(),
		ParsesSchemas: r.parsesSchemas,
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
