package deploy

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/apply/rollback"
	"github.com/eksapply/eksapply/internal/engine/drift"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// Drift compares a release with its change, and its members with the manifests that Helm has stored. It needs no worker.
func (e *Engine) Drift(ctx context.Context, c *Change, owned bool) ([]object.Drift, error) {
	var cause string
	switch latest := c.State.Latest(); {
	case !c.State.IsIntact():
		cause = fmt.Sprintf("its Helm revision %d is %s", latest.Number, latest.Status)
	case latest.Digest() == "":
		cause = fmt.Sprintf("someone else made its Helm revision %d", latest.Number)
	case latest.Digest() != c.Digest && !c.HoldsSecretValue && owned: // a rotated secret changes the digest, as another set's values do
		cause = fmt.Sprintf("its Helm revision %d has another chart or other values", latest.Number)
	default:
		return e.driftOfMembers(ctx, c)
	}
	return []object.Drift{{Ref: c.Ref, Cause: cause}}, nil
}

// DriftByRecord is Drift for a release whose manifest is not stored.
func (e *Engine) DriftByRecord(ctx context.Context, entry inventory.Entry) ([]object.Drift, error) {
	state := release.Read(ctx, e.Client, entry.Ref)[0]
	switch {
	case state.Err != nil:
		return nil, state.Err
	case !state.Exists():
		return []object.Drift{{Ref: entry.Ref, Deleted: true}}, nil
	}
	return e.Drift(ctx, &Change{Object: &bundle.Object{Ref: entry.Ref}, State: state, Sensitive: entry.Secret}, false)
}

func (e *Engine) driftOfMembers(ctx context.Context, c *Change) (drifts []object.Drift, _ error) {
	members, _, err := c.State.Members(ctx, e.Client)
	if err != nil {
		return nil, err
	}
	members = slices.DeleteFunc(members, (*bundle.Object).RunsToAnEnd)
	found, err := e.read(ctx, members, func(schema.GroupKind) bool { return true })
	if err != nil {
		return nil, err
	}
	fields, at := make([][]object.FieldDrift, len(found)), map[*bundle.Object]int{}
	for i, f := range found {
		at[f.Object] = i
	}
	err = parallel.Each(found, func(f Found) (err error) {
		if f.Live != nil {
			fields[at[f.Object]], err = e.driftOfMember(ctx, f, c.Sensitive)
		}
		return err
	})
	for _, o := range members {
		if i, served := at[o]; !served || found[i].Live == nil {
			drifts = append(drifts, object.Drift{Ref: o.Ref, Release: c.Ref, Deleted: true})
		} else if len(fields[i]) > 0 {
			drifts = append(drifts, object.Drift{Ref: o.Ref, Release: c.Ref, Fields: fields[i]})
		}
	}
	return drifts, err
}

func (e *Engine) driftOfMember(ctx context.Context, f Found, sensitive bool) (_ []object.FieldDrift, err error) {
	manifest, _ := rollback.Adapt(f.Object, f.Live) // as a mend would
	comparison, body := drift.Comparison{Live: f.Live, Manager: marks.HelmManager, Owned: true}, manifest.Body()
	_ = bundle.Normalize(body) // the server took it as it is
	if !drift.Contains(f.Live.Object().Object, body.Object) {
		writer := kube.Writer{Client: e.Client, Manager: marks.HelmManager, DryRun: true, Impatient: true, Lenient: true}
		if comparison.Applied, err = writer.Apply(ctx, f.At.Withheld(sensitive), body); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Ref, err)
		}
	}
	return comparison.Fields(), nil
}
