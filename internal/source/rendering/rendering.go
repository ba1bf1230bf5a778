// Package rendering makes a HelmRelease a source of objects. It decides once what is to become of the
// release, and takes the objects from the chart or from a revision that Helm has stored. It writes nothing.
package rendering

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// DefaultTimeout is that of the helm command.
const DefaultTimeout = 5 * time.Minute

// Source serves the releases of one connection. Only Templates works without a Client.
type Source struct {
	Client  *kube.Client
	Workers *helm.Workers
	Charts  *chart.Fetcher
	// KubeVersion, if set, is what charts see in place of the cluster's.
	KubeVersion string
	// DropsBulk is for a caller that holds many Templates, and reads no data or schema in them.
	DropsBulk bool
}

// Request is a HelmRelease, and what is known of it.
type Request struct {
	*bundle.Object
	State *release.State
	// Decoys are the values with decoys in place of their secret replacements, if they have any.
	Decoys []byte
	// Pin is set on a way back. It is the zero one if nothing more is known of the state to reach.
	Pin *inventory.Pin
	// Last is the state in which the set last left it, and Applied the chart that it last applied, as far as its record knows.
	Last    inventory.Pin
	Applied ChartName
	// Resumes means that the latest revision is pending, and this run's own.
	Resumes bool
	// CRDs are those that the chart's crds/ had. LiveCRDs has their metadata, by name.
	CRDs     []object.Ref
	LiveCRDs func() map[string]kube.Reading
	// CRDsInDoubt means that a run was cut short while it changed one of them.
	CRDsInDoubt bool
	// APIVersions are the capabilities that the run adds to the cluster's.
	APIVersions []string
}

// Action is what becomes of a release. All but Keep make a Helm revision, and name its hooks' events.
type Action string

// The actions.
const (
	Keep     Action = ""
	Install  Action = "install"
	Upgrade  Action = "upgrade"
	Rollback Action = "rollback"
)

// Rendering is what a release is to be.
type Rendering struct {
	Request
	Action Action
	// Digest stands for the chart and the values.
	Digest   string
	Resolved chart.ResolvedVersion

	// Record is the revision to store. Keep has none.
	Record *release.Record
	// RecordSize is that of the revision that it is to have, and Downloaded that of the chart's archive.
	RecordSize, Downloaded int
	// Objects are those of templates/, and then the shared ones: crds/, and a namespace to create.
	Objects []*bundle.Object
	// Secrets are what depends on a secret in them.
	Secrets mask.Fingerprints
	// Kinds are those that any of the chart's CRDs define.
	Kinds map[schema.GroupKind]bundle.Definition
	// PreHooks and PostHooks are those of the action, in order.
	PreHooks, PostHooks []*Hook
	// Previous are the objects that the release may have in the cluster.
	Previous []object.Ref
	// From and To are the chart that the release has, and the one that it is to have.
	From, To ChartName
	Warnings []string
	// doubts are the warnings about the chart's archive.
	doubts []string
	// LostCRDs are those of crds/ that the cluster lacks. Only Stored looks for them.
	LostCRDs []object.Ref

	// IsFresh means that the chart was rendered, so that the objects include its crds/.
	IsFresh bool
	Misses  helm.Misses
	// Lookups are the paths that the templates read from the cluster.
	Lookups []string

	parsesSchemas bool
	past
}

// ChartName is a chart's name and version.
type ChartName struct{ Name, Version string }

func nameOf(record *release.Record) ChartName {
	metadata := record.ChartMetadata()
	return ChartName{metadata.Name, metadata.Version}
}

// Timeout is how long each hook, and the wait, may take.
func (r Request) Timeout() time.Duration { return cmp.Or(r.Release.Timeout, DefaultTimeout) }

// Resolve decides what becomes of a release. The rendering is never nil: after a failure it has the chart's lookups and kinds.
func (s *Source) Resolve(ctx context.Context, request Request) (*Rendering, error) {
	r, err := s.begin(ctx, request)
	if err == nil {
		err = s.identify(ctx, r)
	}
	if err != nil {
		return r, err
	}
	defer func() { r.past = past{} }() // it may take megabytes
	switch pinned := s.pinned(ctx, r); {
	case r.Resumes:
		err = r.resume()
	case r.IsCurrent(), r.State.IsIntact() && pinned.Number == r.State.Latest().Number:
		err = s.keep(ctx, r)
	case pinned.Number > 0:
		err = s.copy(ctx, r, pinned)
	default:
		err = s.render(ctx, r)
	}
	if err != nil {
		return r, err
	}
	return r, s.followRotations(ctx, r)
}

// Stored returns the release as its latest revision has it, whatever its manifest says. It needs no chart.
func (s *Source) Stored(ctx context.Context, request Request) (*Rendering, error) {
	r, err := s.begin(ctx, request)
	if err == nil {
		err = s.identify(ctx, r)
	}
	if err == nil && r.latest != nil {
		err = r.keepLatest()
	}
	if err == nil {
		err = s.followRotations(ctx, r)
	}
	if err == nil {
		r.LostCRDs, err = r.lostCRDs()
	}
	r.past = past{}
	return r, err
}

// Revision returns the rollback to one revision, whatever the manifest says.
func (s *Source) Revision(ctx context.Context, request Request, to release.Revision) (*Rendering, error) {
	r, err := s.begin(ctx, request)
	if err != nil {
		return r, err
	}
	r.Digest = to.Digest()
	if err := s.copy(ctx, r, to); err != nil {
		return r, err
	}
	return r, s.followRotations(ctx, r)
}

// IsCurrent reports that the release is as eksapply last left it, with this chart and these values.
func (r *Rendering) IsCurrent() bool {
	return r.State.IsIntact() && r.State.Latest().Digest() == r.Digest
}

func (s *Source) begin(ctx context.Context, request Request) (*Rendering, error) {
	r := &Rendering{Request: request}
	if request.State.Err != nil {
		return r, request.State.Err
	}
	var err error
	r.past, err = readPast(ctx, s.Client, request.State)
	return r, err
}
