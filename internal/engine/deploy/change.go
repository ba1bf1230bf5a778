// Package deploy makes one Helm release match its manifest. Helm's worker renders,
// applies and runs hooks. Waiting, CRDs and recovery are done here, and deleting by package prune.
package deploy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// Engine works on the releases of one connection.
type Engine struct {
	Client  *kube.Client
	Workers *helm.Workers
	Charts  *chart.Fetcher

	// journal is nil in a run that cannot pause.
	journal *journal
}

// Change is the work on one HelmRelease.
type Change struct {
	*bundle.Object
	State *release.State
	// Digest stands for the chart and the values.
	Digest string
	// Sensitive means that the values hold a secret replacement, or did.
	Sensitive bool
	// APIVersions are the capabilities that the run adds to the cluster's.
	APIVersions []string
	// ResolvedVersion is what a chart without an exact version resolves to. One that is given stays.
	ResolvedVersion chart.ResolvedVersion
	// GoesBack means that the release has had this chart and these values, so that its hooks and Jobs have run.
	GoesBack bool
	// Retreats means that the change may undo a later one, as a stack's rollback does too.
	Retreats bool
	// Mends asks for a new revision even of a current release, whose objects have drifted.
	Mends bool

	// Rendering is nil until the chart is rendered, which a current release never is.
	*Rendering
	archive []byte
}

// Rendering is what a chart would make, and what its release has.
type Rendering struct {
	// Members are the objects of templates/, and CRDs those of crds/.
	Members, CRDs []*bundle.Object
	// Before are the members that the release has now.
	Before []*bundle.Object
	// Kinds are those that any of the chart's CRDs define.
	Kinds map[schema.GroupKind]bundle.Definition
	// Same means that the release has this chart and these values already, although its stamp does not say so.
	Same bool
	// Err is why the templates failed. LookedUp means that they read from the cluster, and so may pass later.
	Err      error
	LookedUp bool

	// Warnings say what the objects keep, although the chart is an earlier one, and specs are what that makes of them.
	Warnings []string
	specs    []helm.Object

	// original is the revision of which the new one is a copy, if it is.
	original release.Revision
	hooks    []helm.Hook
	version  string
	latest   release.Content
}

func (c *Change) source() chart.Source {
	spec := c.Release
	return chart.Source{Chart: spec.Chart, Repository: spec.Repository, Version: spec.Version, Username: spec.Username, Password: spec.Password}
}

// Identify gives a change its digest. Only a chart without an exact version takes a request.
func (e *Engine) Identify(ctx context.Context, c *Change) error {
	if c.Release.Archive == nil && !c.source().IsExact() && c.ResolvedVersion == (chart.ResolvedVersion{}) {
		var err error
		if c.ResolvedVersion, err = e.Charts.Resolve(ctx, c.source()); err != nil {
			return err
		}
	}
	sum := sha256.Sum256(fmt.Append(slices.Clip(c.JSON), c.ResolvedVersion.Version, c.ResolvedVersion.Digest))
	c.Digest = fmt.Sprintf("%x", sum[:16])
	return nil
}

// IsCurrent reports that the release is as eksapply last left it, with this chart and these values.
func (c *Change) IsCurrent() bool {
	return c.State.IsIntact() && c.State.Latest().Digest() == c.Digest && !c.Mends
}

// Render fetches and renders the chart, and writes nothing. A template's fault is in the Rendering too.
func (e *Engine) Render(ctx context.Context, c *Change) (err error) {
	r := &Rendering{}
	if r.Before, r.latest, err = c.State.Members(ctx, e.Client); err != nil {
		return err
	}
	if source := c.State.WithDigest(c.Digest); c.GoesBack && source.Number > 0 {
		return e.copyOf(ctx, c, r, source)
	}
	c.archive = c.Release.Archive
	if c.archive == nil {
		if c.archive, err = e.fetch(ctx, c); err != nil {
			return err
		}
	}
	job := c.job(helm.Render)
	job.Revision, job.IsUpgrade = c.State.Latest().Number+1, c.State.WasDeployed()
	result, failure := e.Workers.Run(ctx, job, helm.Host{})
	if failure != nil && result.Fault != helm.BadChart {
		return failure
	}
	if err := r.read(ctx, e, c, result); err != nil {
		return err
	}
	r.Err, r.LookedUp, r.hooks, r.version = failure, result.LookedUp, result.Hooks, result.ChartVersion
	// A revision does not keep its subcharts. Those of a published version cannot have changed.
	published := c.Release.Archive == nil && c.source().IsExact() && c.State.Latest().Digest() == ""
	sameOutput := result.Manifest == r.latest.Manifest && reflect.DeepEqual(result.Hooks, r.latest.Hooks)
	r.Same = c.State.IsIntact() && !c.Mends && result.SameInput && (!result.HasSubcharts || published || sameOutput)
	c.Rendering = r
	return failure
}

func (r *Rendering) read(ctx context.Context, e *Engine, c *Change, result helm.Result) (err error) {
	var hookTexts []string
	for _, hook := range result.Hooks {
		if strings.Contains(hook.Manifest, kinds.CRD.Kind) {
			hookTexts = append(hookTexts, hook.Manifest)
		}
	}
	if c.Release.SkipCRDs {
		result.CRDs = ""
	}
	hooks, hooksErr := release.Parse(ctx, e.Client, c.Namespace, strings.Join(hookTexts, "\n---\n"))
	members, membersErr := release.Parse(ctx, e.Client, c.Namespace, result.Manifest)
	crds, crdsErr := release.Parse(ctx, e.Client, c.Namespace, result.CRDs)
	r.Members, r.CRDs, r.Kinds = members, crds, bundle.Definitions(slices.Concat(members, crds, hooks))
	if c.Retreats {
		r.specs, r.Warnings, err = e.adapt(ctx, slices.Concat(members, crds))
	}
	return cmp.Or(hooksErr, membersErr, crdsErr, err)
}

func (c *Change) job(action helm.Action) helm.Job {
	return helm.Job{Action: action, Namespace: c.Namespace, Name: c.Name, Chart: c.archive, Values: c.Release.Values, APIVersions: c.APIVersions}
}

// APIVersionsOf spells kinds as Helm's capabilities do.
func APIVersionsOf(defined map[schema.GroupKind]bundle.Definition) (versions []string) {
	for kind, definition := range defined {
		for version := range definition.Versions {
			versions = append(versions, kind.Group+"/"+version, kind.Group+"/"+version+"/"+kind.Kind)
		}
	}
	return versions
}

// Upgrades reports that the change is rendered, and makes a new revision.
func (c *Change) Upgrades() bool { return c != nil && c.Rendering != nil && c.Err == nil && !c.Same }

// Dropped returns the members that the new revision lacks.
func (c *Change) Dropped() []*bundle.Object {
	if !c.Upgrades() {
		return nil
	}
	return without(c.Before, refsOf(slices.Concat(c.Members, c.CRDs)))
}

// Arriving returns the members that the release does not have yet.
func (c *Change) Arriving() []*bundle.Object {
	if !c.Upgrades() {
		return nil
	}
	if !c.State.IsIntact() { // a failed revision may have stopped short of any of them
		return c.Members
	}
	return without(c.Members, refsOf(c.Before))
}

func refsOf(objects []*bundle.Object) (refs []object.Ref) {
	for _, o := range objects {
		refs = append(refs, o.Ref)
	}
	return refs
}

func without(objects []*bundle.Object, refs []object.Ref) []*bundle.Object {
	gone := map[object.ID]bool{}
	for _, ref := range refs {
		gone[ref.ID()] = true
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o *bundle.Object) bool {
		// An object that was parsed before its kind was served has a namespace, even if the kind has none.
		anywhere := o.ID()
		anywhere.Namespace = ""
		return gone[o.ID()] || gone[anywhere]
	})
}
