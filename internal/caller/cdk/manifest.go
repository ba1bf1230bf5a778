package cdk

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Manifest is a KubernetesResource.
type Manifest struct {
	Objects Objects
	// PruneLabel is on each of the objects. With none, nothing is pruned.
	PruneLabel                string
	Overwrite, SkipValidation bool
	// Before is what an Update's old properties said, as far as they can be read.
	Before *Manifest
}

func (m Manifest) serve(ctx context.Context, j job) (*object.Report, error) {
	refs := m.Objects.refs()
	if m.Before != nil {
		refs = append(m.Before.Objects.refs(), refs...)
	}
	return j.serveWithRecord(ctx, refs, m.work)
}

func (m Manifest) work(ctx context.Context, j job) (*object.Report, error) {
	if j.Type == Delete {
		return m.delete(ctx, j)
	}
	plan, err := m.plan(j.settings())
	if err != nil {
		return nil, err
	}
	if err := m.prepare(ctx, &j, plan); err != nil {
		return nil, err
	}
	return j.apply(ctx, plan)
}

// prepare gives a Create its check for strangers' objects, and brings the record of any other request up to date.
func (m Manifest) prepare(ctx context.Context, j *job, plan *bundle.Plan) (err error) {
	if j.Type == Create {
		j.checkObserved = func(ctx context.Context, record *inventory.Stored, existing map[object.Ref]*kube.Live) error {
			return m.checkCreate(ctx, *j, plan, record, existing)
		}
	} else {
		_, err = past{*j, m, plan}.catchUp(ctx)
	}
	return err
}

func (m Manifest) delete(ctx context.Context, j job) (*object.Report, error) {
	seen, unseen := past{job: j, Manifest: m}.catchUp(ctx)
	report, err := j.deletion().Run(ctx)
	// Without marks, what stays for its data would be a stranger's to the resource's next Create.
	kept := object.Having(report.Removals, object.Kept)
	_ = parallel.Each(seen, func(s *sighting) error {
		if s.claimed && s.heir.Name == "" && slices.ContainsFunc(kept, func(entry object.Entry) bool { return entry.ID() == s.ID() }) {
			annotations := map[string]any{marks.Origin: marks.Created, marks.Holder: j.set().Key()}
			_, _ = kube.Writer{Client: j.Client, Manager: marks.OwnerManager, Impatient: true}.Merge(ctx, s.At,
				map[string]any{"metadata": map[string]any{"uid": s.Live.UID, "annotations": annotations}}) // that Create says what to do
		}
		return nil
	})
	return report, object.Join(unseen, err)
}

// checkCreate fails a Create without Overwrite if an object is a stranger's.
func (m Manifest) checkCreate(ctx context.Context, j job, plan *bundle.Plan, record *inventory.Stored, existing map[object.Ref]*kube.Live) error {
	if j.isOfEarlierResource(record) {
		return errEarlierResource
	}
	var faults []error
	recorded, others := record.Index(), record.Others(j.Client)
	for _, ref := range slices.SortedFunc(maps.Keys(existing), func(a, b object.Ref) int { return strings.Compare(a.String(), b.String()) }) {
		if m.Overwrite || recorded[ref.ID()].Name != "" {
			continue
		}
		listings, err := others.Named(ctx, ref.ID(), ownership.SetsOn(existing[ref]))
		if err != nil {
			return err
		}
		if j.isStrangers(existing[ref], plan.Find(ref.ID()), inventory.Held(listings)) {
			faults = append(faults, object.InvalidInput.Errorf("it already exists: delete it, choose another name, or set overwrite to apply the manifest over it [%s]", ref))
		}
	}
	if len(faults) > 0 {
		return object.InvalidInput.Errorf("%w\nnothing was changed", object.Join(faults...))
	}
	return nil
}

// isStrangers is false for the object of a resource that is being renamed, and for one that a Delete has kept.
func (j job) isStrangers(live *kube.Live, planned *bundle.Object, listings []inventory.Listing) bool {
	switch {
	case live.Terminating():
		return false
	case len(listings) > 0:
		return !slices.ContainsFunc(listings, j.isOfSameStack)
	case live.Annotations[marks.Holder] != "":
		return false
	default:
		// CDK's handler names no stack on its objects, so only the same content tells a rename.
		content := contentOf(live.Annotations)
		return !hasPruneLabel(live) || content == nil || !reflect.DeepEqual(content, contentOf(planned.Body().GetAnnotations()))
	}
}

func hasPruneLabel(live *kube.Live) bool { return marks.HasCDKPruneLabel(live.Labels) }

// look reads the objects' metadata. One that is missing, or of a kind that is not served, is Absent.
func look(ctx context.Context, client *kube.Client, refs []object.Ref) []*prune.Removal {
	entries := make([]object.Entry, len(refs))
	for i, ref := range refs {
		entries[i].Ref = ref
	}
	objects := prune.Removals(entries...)
	prune.Read(ctx, client, objects)
	return objects
}
