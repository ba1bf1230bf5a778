package cdk

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// Chart is a HelmChart.
type Chart struct {
	Release, Namespace string
	// Chart is a name in Repository, or an address. An oci:// Repository is the whole address itself.
	Chart, Repository, Version string
	Values                     map[string]any
	// Timeout is as Helm's flag, such as 300s.
	Timeout                                 string
	CreateNamespace, Wait, Atomic, SkipCRDs bool
	// Before is the release that an Update's old properties named.
	Before *Chart
}

func (c Chart) ref() object.Ref {
	return marks.ReleaseRef(cmp.Or(c.Namespace, defaultNamespace), c.Release)
}

func (c Chart) plan(settings bundle.Settings) (*bundle.Plan, error) {
	if strings.HasPrefix(c.Repository, "oci://") {
		c.Chart, c.Repository = c.Repository, ""
	}
	address := &c.Repository
	if c.Repository == "" {
		address = &c.Chart
	}
	login, err := cutLogin(address)
	if err != nil {
		return nil, err
	}
	spec := map[string]any{
		"chart": c.Chart, "repository": c.Repository, "version": c.Version, "values": c.Values,
		"createNamespace": c.CreateNamespace, "wait": c.Wait, "atomic": c.Atomic, "skipCrds": c.SkipCRDs,
	}
	if c.Timeout != "" {
		spec["timeout"] = c.Timeout
	}
	body := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	body.SetGroupVersionKind(c.ref().GroupVersionKind())
	body.SetNamespace(c.ref().Namespace)
	body.SetName(c.Release)
	plan, err := Objects{body}.load(settings, "HelmChart")
	if err == nil {
		spec := plan.Objects[0].Release
		spec.KeepsCRDs, spec.TakesKept, spec.FollowsLatest, spec.Login = true, true, true, login
	}
	return plan, err
}

// cutLogin takes user:token@ out of a web address, which results and logs show. It is CDK's only way to log in.
func cutLogin(address *string) (*url.Userinfo, error) {
	if !strings.HasPrefix(*address, "http") || !strings.Contains(*address, "@") {
		return nil, nil
	}
	parsed, err := url.Parse(*address)
	if err != nil {
		return nil, object.InvalidInput.Errorf("the chart's address is malformed: percent-encode the signs in its login, such as / as %%2F")
	}
	login := parsed.User
	parsed.User = nil
	*address = parsed.String()
	return login, nil
}

func (c Chart) serve(ctx context.Context, j job) (*object.Report, error) {
	var refs []object.Ref
	for _, named := range []*Chart{c.Before, &c} {
		if named != nil && named.isWellNamed() {
			refs = append(refs, named.ref())
		}
	}
	return j.serveWithRecord(ctx, refs, c.work)
}

// isWellNamed guards a selector and a URL.
func (c Chart) isWellNamed() bool {
	return len(validation.IsDNS1123Subdomain(c.Release)) == 0 && bundle.CheckRef(c.ref(), "") == nil
}

func (c Chart) work(ctx context.Context, j job) (*object.Report, error) {
	if j.Type == Delete {
		if !c.isWellNamed() {
			return nil, object.InvalidInput.Errorf("Release or Namespace is malformed, so there is no such release")
		}
		_, unseen := c.catchUp(ctx, j)
		report, err := j.deletion().Run(ctx)
		return report, object.Join(unseen, err)
	}
	plan, err := c.plan(j.settings())
	if err != nil {
		return nil, err
	}
	// `helm upgrade --install` takes a release of the name over, but no other object.
	if plan.Settings.Adopt, err = c.catchUp(ctx, j); err != nil {
		return nil, err
	}
	return j.apply(ctx, plan)
}

// catchUp does for a release what past.catchUp does for objects. It reports whether the release is still a stranger's.
func (c Chart) catchUp(ctx context.Context, j job) (isStrangers bool, _ error) {
	for {
		var state *release.State
		var record *inventory.Stored
		var delivery inventory.Delivery
		err := parallel.Do(
			func() error { state = release.Read(ctx, j.Client, c.ref())[0]; return state.Err },
			func() (err error) { record, delivery, err = j.readRecord(ctx); return err },
		)
		if err != nil || delivery != inventory.Due {
			return false, err
		}
		before := slices.Clone(record.Entries)
		c.leaveOthers(j, record)
		if err := c.revise(ctx, j, record, state); err != nil {
			return false, err
		}
		if !slices.Equal(before, record.Entries) {
			err = j.saveCaughtUp(ctx, record)
		}
		if !errors.Is(err, inventory.ErrChanged) {
			return state.Exists() && state.Marks().Origin == "", err
		}
	}
}

// leaveOthers forgets a release that the resource has under an earlier name. CDK's handler leaves it running, and users may count on that.
func (c Chart) leaveOthers(j job, record *inventory.Stored) {
	for _, entry := range slices.Clone(record.Entries) {
		if entry.ID() != c.ref().ID() && !entry.Unconfirmed {
			record.Drop(entry)
			j.Tell(object.Entry{Ref: entry.Ref, Outcome: object.Kept, Cause: "the resource has another release now: remove this one with helm uninstall"})
		}
	}
}

func (c Chart) revise(ctx context.Context, j job, record *inventory.Stored, state *release.State) error {
	entry := record.Index()[state.ID()]
	goesBack := j.Type == Update && j.Properties != "" && (j.Properties == record.Completed.Properties || j.Properties == record.Before.Properties)
	switch hadIt := j.Type == Delete || goesBack || c.Before != nil && c.Before.ref() == c.ref(); {
	case !hadIt || !state.Exists():
		return nil
	case entry.Name != "" && (entry.UID == "" || entry.UID == state.UID()):
		if j.Type == Delete && entry.Inherited && len(record.Requests) < 2 { // this may be the rollback of a rename
			entry.Restore = true
			record.Put(entry)
		}
		return nil
	}

	// CDK's handler installed it for this resource.
	listings, err := record.Others(j.Client).Named(ctx, state.ID(), ownership.SetsOn(state.Live()))
	if err != nil {
		return err
	}
	held, metadata := inventory.Held(listings), release.Metadata{Marks: state.Marks(), Digest: state.Latest().Digest(), Patched: state.Latest().IsPatched()}
	switch {
	case len(held) == 0 && metadata.Origin == marks.Adopted && slices.Contains(record.Keys(), metadata.Holder): // by a rename, whose record is out of reach
		record.Put(inventory.Entry{Ref: state.Ref, Phase: object.Base, Role: inventory.Owner, UID: state.UID(), Origin: marks.Adopted, Inherited: true})
		return nil
	case len(held) == 0:
		metadata.Origin, metadata.Holder = marks.Created, j.set().Key()
		record.Put(inventory.Entry{Ref: state.Ref, Phase: object.Base, Role: inventory.Owner, UID: state.UID(), Origin: marks.Created, Unmarked: j.rehearsal != nil})
		return j.relabel(ctx, state, metadata)
	case j.Type == Delete && metadata.Origin == marks.Adopted && j.isOfSameStack(held[0]): // a rename has adopted it
		j.Tell(object.Entry{Ref: state.Ref, Outcome: object.Kept, Cause: "the set " + held[0].Set + " lists it too"})
		metadata.Origin, metadata.Writer = marks.Created, held[0].Key
		return cmp.Or(j.relabel(ctx, state, metadata), j.bequeath(ctx, held[0].Home(), []object.ID{state.ID()}))
	default:
		return nil
	}
}

func (j job) relabel(ctx context.Context, state *release.State, metadata release.Metadata) error {
	if j.rehearsal != nil {
		return nil
	}
	return state.Relabel(ctx, j.Client, metadata)
}
