package deploy

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// Edit is a member whose manifest the new revision changes. Before is nil for a new one.
type Edit struct{ Before, After *bundle.Object }

// Edits returns the members that are new or changed.
func (c *Change) Edits() (edits []Edit) {
	if !c.Upgrades() {
		return nil
	}
	before := map[object.ID]*bundle.Object{}
	for _, o := range c.Before {
		before[o.ID()] = o
	}
	for _, o := range c.Members {
		if old := before[o.ID()]; old == nil || !bytes.Equal(old.JSON, o.JSON) {
			edits = append(edits, Edit{old, o})
		}
	}
	return edits
}

// Versions returns the chart's version in the release, and in the new revision.
func (c *Change) Versions() (before, after string) { return c.latest.Chart.Metadata.Version, c.version }

// Try sends the changed members as dry runs, and returns a refusal that is the manifest's own fault.
// Custom kinds are passed over, since the run may change their schemas. So is a release that Helm
// patches from the client's side, which accepts more than an apply does.
func (e *Engine) Try(ctx context.Context, c *Change) error {
	if c.State.WasDeployed() && !c.latest.IsServerSide() {
		return nil
	}
	var edited []*bundle.Object
	for _, edit := range c.Edits() {
		if kind := edit.After.GroupKind(); kinds.BuiltIn(kind) && (kind != kinds.Job || !c.sparesJobs()) {
			edited = append(edited, edit.After)
		}
	}
	found, err := e.Read(ctx, edited)
	if err != nil {
		return err
	}
	// A hook may well delete the Job or StatefulSet whose change the server would refuse.
	hooked := c.HasPreHook()
	writer := kube.Writer{Client: e.Client, Manager: marks.HelmManager, DryRun: true, Impatient: true}
	found = slices.DeleteFunc(found, func(f Found) bool { return f.Live != nil && ownership.ReleaseOf(f.Live).ID() != c.ID() })
	var noting sync.Mutex
	return parallel.Each(found, func(f Found) error {
		f.At = f.At.Withheld(c.Sensitive)
		_, refusal := writer.Apply(ctx, f.At, f.Body())
		fault := kube.Fault(refusal)
		if mayPass := f.Live != nil && hooked && !fault.UnknownField; !IsOwnFault(refusal) || fault.Allocated || mayPass {
			return nil
		}
		if !c.Retreats || !keepsLiveSpec(ctx, writer, f) {
			return fmt.Errorf("%s: %w", f.Ref, refusal)
		}
		noting.Lock()
		defer noting.Unlock()
		c.specs, c.Warnings = append(c.specs, specOf(f)), append(c.Warnings, fmt.Sprintf("%s: its spec cannot go back, and stays as it is: %v", f.Ref, refusal))
		return nil
	})
}

// HasPreHook reports whether a hook may change the cluster before the members are applied.
func (c *Change) HasPreHook() bool {
	return release.HasHook(c.hooks, "pre-upgrade") || release.HasHook(c.hooks, "pre-install")
}

// IsOwnFault reports a refusal that no other write could lift.
func IsOwnFault(err error) bool {
	return object.ClassOf(err) == object.InvalidInput && kube.Fault(err).Obstacle == ""
}

// Unserved returns the members whose kind the cluster lacks.
func (e *Engine) Unserved(ctx context.Context, c *Change) []*bundle.Object {
	served, err := e.Client.LookupAll(ctx, kindsOf(c.Members))
	return slices.DeleteFunc(slices.Clone(c.Members), func(o *bundle.Object) bool {
		_, isServed := served[o.GroupVersionKind()]
		return isServed || err != nil
	})
}
