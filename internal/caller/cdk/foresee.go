package cdk

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/unknown"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// Foreseen is what serving a manifest's or chart's request would come to: an apply or a deletion, on the record as it would then be.
type Foreseen struct {
	Apply    *run.Request
	Deletion *prune.Deletion
	// Removals are the objects that the record would no longer have, and those that leave under names which only CloudFormation knows.
	Removals []object.Entry
	// Assumed has the unknown names that were taken to be those in the record.
	Assumed string
}

// Foresee writes nothing but to record, which is the resource's. A request without a Type gets the one that the cluster suggests.
func Foresee(ctx context.Context, cluster run.Cluster, request Request, record *inventory.Stored) (f Foreseen, err error) {
	cluster.Tell = func(entry object.Entry) { f.Removals = append(f.Removals, entry) }
	j := job{Cluster: cluster, Request: request, rehearsal: record}
	j.RecordNamespace = record.Set.Namespace
	if j.isOfEarlierResource(record) {
		j.rehearsal = &inventory.Stored{Record: &inventory.Record{Set: record.Set.Name}, Set: record.Set, Disregards: record.Disregards}
	}
	j.Resource = f.name(j)
	var plan *bundle.Plan
	if j.Type != Delete {
		if plan, err = j.Plan(); err != nil {
			return f, err
		}
	}
	switch resource := j.Resource.(type) {
	case Manifest:
		if j.Type == "" && (record.Exists() || resource.isDeployed(ctx, j.Client)) {
			j.Type = Update
		}
		j.Type = cmp.Or(j.Type, Create)
		err = resource.prepare(ctx, &j, plan)
	case Chart:
		if j.Type == "" && release.Read(ctx, j.Client, resource.ref())[0].Exists() {
			resource.Before = new(resource)
		}
		var isStrangers bool
		if isStrangers, err = resource.catchUp(ctx, j); plan != nil {
			plan.Settings.Adopt = isStrangers
		}
	}
	if plan == nil {
		f.Deletion = new(j.deletion())
		f.Deletion.Record = j.rehearsal
	} else {
		f.Apply = &run.Request{
			Plan: plan, Phase: object.Base, CheckObserved: j.checkObserved, Record: j.rehearsal,
			Stack: run.Stack{RequestID: j.ID, Owner: j.PhysicalID, RecordNeverMoves: true},
		}
	}
	return f, err
}

// name returns the resource with its unknown names as the record has them. Without a record, it notes those that leave.
func (f *Foreseen) name(j job) Resource {
	var recorded []object.Ref
	for _, entry := range j.rehearsal.Entries {
		recorded = append(recorded, entry.Ref)
	}
	known := func(ref object.Ref) object.Ref {
		found := unknown.Among(ref, recorded)
		if found != ref {
			f.Assumed += ref.Namespace + ref.Name
		}
		return found
	}
	var leaving []object.Ref
	resource := j.Resource
	switch given := resource.(type) {
	case Manifest:
		given.Objects, leaving = given.Objects.named(known), given.Objects.refs()
		if j.Type != Delete {
			staying := leaving
			if leaving = nil; given.Before != nil && given.PruneLabel != "" {
				leaving = slices.DeleteFunc(given.Before.Objects.refs(), func(ref object.Ref) bool { return slices.Contains(staying, ref) })
			}
		}
		if given.Before != nil {
			given.Before = new(*given.Before)
			given.Before.Objects = given.Before.Objects.named(known)
		}
		resource = given
	case Chart:
		if j.Type == Delete {
			leaving = []object.Ref{given.ref()}
		}
		ref := known(given.ref())
		if given.Before != nil && given.Before.ref() == given.ref() {
			given.Before = &Chart{Namespace: ref.Namespace, Release: ref.Name}
		}
		given.Namespace, given.Release = ref.Namespace, ref.Name
		resource = given
	}
	for _, ref := range leaving {
		if unknown.In(ref.Namespace+ref.Name) && !j.rehearsal.Exists() {
			f.Removals = append(f.Removals, object.Entry{Ref: ref, Phase: object.Base, Outcome: object.Deleted, Cause: "it has left the manifest"})
		}
	}
	return resource
}

func (os Objects) named(known func(object.Ref) object.Ref) (named Objects) {
	for _, body := range os {
		body = body.DeepCopy()
		if ref, err := bundle.Identify(body.DeepCopy(), defaultNamespace); err == nil && known(ref) != ref {
			body.SetNamespace(known(ref).Namespace)
			body.SetName(known(ref).Name)
		}
		named = append(named, body)
	}
	return named
}

// IsRenamedTo reports whether another request keeps this one, a patch's Delete, from restoring its object.
func (r Request) IsRenamedTo(other Request) bool {
	patch, isPatch := r.Resource.(Patch)
	next, isToo := other.Resource.(Patch)
	return isPatch && isToo && r.Type == Delete && other.Type != Delete && r.Stack == other.Stack && patch.Target == next.Target && patch.digest() == next.digest()
}

// Plan checks a resource without a cluster. Only a manifest or chart has a plan.
func (r Request) Plan() (*bundle.Plan, error) {
	switch resource := r.Resource.(type) {
	case Manifest:
		return resource.plan(job{Request: r}.settings())
	case Chart:
		return resource.plan(job{Request: r}.settings())
	case Value:
		_, err := resource.path()
		return nil, err
	default:
		return nil, nil
	}
}

// isDeployed reports a manifest that CDK's handler has served.
func (m Manifest) isDeployed(ctx context.Context, client *kube.Client) bool {
	return slices.ContainsFunc(look(ctx, client, m.Objects.refs()), func(o *prune.Removal) bool {
		if o.Live == nil || m.PruneLabel == "" {
			return o.Live != nil
		}
		_, bears := o.Live.Labels[m.PruneLabel]
		return bears
	})
}

// Try sends, as a dry run, the patch that it is given for the live object. That is nil if it is missing.
func (p Patch) Try(ctx context.Context, client *kube.Client, isSensitive bool, patch func(*kube.Live) json.RawMessage) (_ object.Ref, before, after *kube.Live, _ error) {
	at, err := p.locate(ctx, client)
	if err != nil {
		return object.Ref{Kind: p.Resource, Namespace: p.Namespace, Name: p.Name}, nil, nil, err
	}
	if before, err = client.Get(ctx, at); before != nil {
		after, err = kube.Writer{Client: client, Manager: marks.PatchManager, Lenient: true, DryRun: true, Impatient: true}.Patch(ctx, at.Withheld(isSensitive), p.Type, patch(before))
	}
	return at.Ref(), before, after, err
}

// IsOfPatch reports the entry of a Patch's record.
func IsOfPatch(entry inventory.Entry) bool {
	return entry.Role == inventory.Patcher && entry.Released && entry.Inherited
}
