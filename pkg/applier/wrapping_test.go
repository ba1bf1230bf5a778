package applier_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// A wrapping puts a scene's manifests into a chart for each phase. A report then has one entry for the release, so it
// tells what became of each object by looking at the cluster.
type wrapping struct {
	mu sync.Mutex
	// known has every object that was ever wrapped.
	known []object.Ref
}

// asManifests is for a run that only sets a scenario up, or probes it.
func (s scene) asManifests() scene { s.wrapping = nil; return s }

func phaseOf(file string) object.Phase {
	if strings.HasPrefix(file, "post-helm-") {
		return object.PostHelm
	}
	return object.Base
}

// wrap moves the manifests into templates. Replacements do not reach those, so they go through the release's values.
func (s scene) wrap(files fstest.MapFS) {
	var values, references []string
	for i, token := range slices.Concat(slices.Sorted(maps.Keys(s.values)), slices.Sorted(maps.Keys(s.secrets))) {
		values, references = append(values, fmt.Sprintf("v%d: '%s'", i, token)), append(references, token, fmt.Sprintf("{{ .Values.v%d }}", i))
	}
	for _, name := range slices.Collect(maps.Keys(files)) {
		if name == "applier.yaml" {
			continue
		}
		release := map[object.Phase]string{object.Base: "wrapped", object.PostHelm: "post-helm-wrapped"}[phaseOf(name)]
		for name, text := range map[string]string{
			release + ".yaml":                          helmRelease(release, "chart: ./charts/"+release+", values: {"+strings.Join(values, ", ")+"}"),
			"charts/" + release + "/Chart.yaml":        "{apiVersion: v2, name: " + release + ", version: 1.0.0}",
			"charts/" + release + "/templates/" + name: strings.NewReplacer(references...).Replace(string(files[name].Data)),
		} {
			files[name] = &fstest.MapFile{Data: []byte(text)}
		}
		delete(files, name)
	}
}

// refsIn returns the objects of the scene's phase, and remembers them.
func (s scene) refsIn(manifests []string) (refs []object.Ref) {
	files := s.files(manifests)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if name == "applier.yaml" || phaseOf(name) != cmp.Or(s.options.Phase, object.Base) {
			continue
		}
		add := func(item runtime.Object) error {
			o := item.(*unstructured.Unstructured)
			refs = append(refs, object.Ref{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: cmp.Or(o.GetNamespace(), s.ns), Name: o.GetName()})
			return nil
		}
		for _, o := range testbed.Parse(s, string(files[name].Data)) {
			if o.IsList() {
				s.must(nil, o.EachListItem(add))
			} else {
				s.must(nil, add(o))
			}
		}
	}
	s.wrapping.mu.Lock()
	defer s.wrapping.mu.Unlock()
	for _, ref := range refs {
		if !slices.Contains(s.wrapping.known, ref) {
			s.wrapping.known = append(s.wrapping.known, ref)
		}
	}
	return refs
}

// sight returns the known objects that exist and are not on their way out.
func (s scene) sight() map[object.Ref]*unstructured.Unstructured {
	s.wrapping.mu.Lock()
	known := slices.Clone(s.wrapping.known)
	s.wrapping.mu.Unlock()
	seen := map[object.Ref]*unstructured.Unstructured{}
	for _, ref := range known {
		if cluster.Serves(ref.APIVersion, ref.Kind) {
			if live := cluster.Get(s, ref.APIVersion, ref.Kind, ref.Namespace, ref.Name); live != nil && live.GetDeletionTimestamp() == nil {
				seen[ref] = live
			}
		}
	}
	return seen
}

// appliedPart leaves out what controllers write at times of their own.
func appliedPart(live *unstructured.Unstructured) map[string]any {
	part, annotations := live.DeepCopy(), live.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.Contains(key, "kubernetes.io/") })
	part.Object["metadata"], part.Object["status"] = fmt.Sprint(live.GetLabels(), annotations), nil
	unstructured.RemoveNestedField(part.Object, "spec", "volumeName")
	unstructured.RemoveNestedField(part.Object, "spec", "claimRef")
	return part.Object
}

func isRelease(entry object.Entry) bool { return entry.Kind == "HelmRelease" }

func sameObject(a, b object.Ref) bool { return a.Kind == b.Kind && a.Name == b.Name }

// unwrapped does a run, and gives its report an entry for each object in place of the release's. With no refs, as in a
// rollback, the objects are all that the run leaves in the set.
func (s scene) unwrapped(refs []object.Ref, run func() (*object.Report, error)) (*object.Report, error) {
	if s.wrapping == nil {
		return run()
	}
	before, sent := s.sight(), len(s.proxy.Requests())
	report, err := run()
	after, requests := s.sight(), s.proxy.Requests()
	requests = requests[min(sent, len(requests)):]

	report.Removals = slices.DeleteFunc(report.Removals, isRelease)
	isRemoval := func(ref object.Ref) bool {
		return slices.ContainsFunc(report.Removals, func(e object.Entry) bool { return sameObject(e.Ref, ref) })
	}
	for ref := range before {
		if after[ref] == nil && !isRemoval(ref) && !slices.Contains(refs, ref) {
			report.Removals = append(report.Removals, object.Entry{Ref: ref, Outcome: object.Deleted})
		}
	}
	if len(report.Objects) == 0 {
		return report, err
	}
	if refs == nil {
		refs = slices.DeleteFunc(slices.Collect(maps.Keys(after)), isRemoval)
	}
	report.Objects = nil
	for _, ref := range refs {
		entry, was, is := object.Entry{Ref: ref, Outcome: object.Unchanged}, before[ref], after[ref]
		switch {
		case err != nil && (strings.Contains(err.Error(), ref.String()) || strings.Contains(err.Error(), ref.Kind+" "+ref.Name)):
			entry.Outcome = object.Failed
		case is == nil:
		case was == nil:
			entry.Outcome = object.Created
		case was.GetUID() != is.GetUID():
			entry.Outcome = object.Recreated
		case slices.ContainsFunc(requests, func(r testbed.Request) bool {
			return r.Method == http.MethodPut && r.Status == http.StatusOK && !isDryRun(r) && path.Base(r.Path) == ref.Name
		}):
			entry.Outcome = object.Replaced
		case !reflect.DeepEqual(appliedPart(was), appliedPart(is)):
			entry.Outcome = object.Updated
		}
		report.Objects = append(report.Objects, entry)
	}
	return report, err
}

// foretell gives a dry run's entries the outcomes that a diff shows, since the cluster cannot tell.
func (s scene) foretell(plan *applier.Plan, report *object.Report) error {
	s.config = cluster.Config() // so that the scenario does not see these requests
	_, err := s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		review, err := c.Review(ctx, plan, s.options.Phase)
		for _, change := range review.Changes {
			if i := slices.IndexFunc(report.Objects, func(e object.Entry) bool { return sameObject(e.Ref, change.Ref) }); i >= 0 {
				report.Objects[i].Outcome = change.Outcome
			}
		}
		return nil, err
	})
	return err
}

func (s scene) tryWrapped(plan *applier.Plan, manifests []string, apply func() (*object.Report, error)) (*object.Report, error) {
	report, err := s.unwrapped(s.refsIn(manifests), apply)
	if s.options.DryRun && len(report.Objects) > 0 && len(object.Having(report.Objects, object.Failed)) == 0 {
		if diffErr := s.foretell(plan, report); err == nil {
			s.must(nil, diffErr)
		}
	}
	return report, err
}
