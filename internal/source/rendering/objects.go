package rendering

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// read gives the rendering the objects of a record.
func (r *Rendering) read(record *release.Record) (err error) {
	r.Warnings = slices.Clone(r.doubts)
	r.Objects, err = r.parse(bundle.Rendered{Text: record.Manifest, Of: r.Object})
	r.Kinds, r.Secrets = bundle.Definitions(r.Objects), record.Secrets
	markSecret(r.Objects, record)
	markEmpty(r.Objects)
	return err
}

func (r *Rendering) parse(text bundle.Rendered) ([]*bundle.Object, error) {
	objects, warnings, err := text.Objects()
	if err != nil {
		return nil, object.InvalidInput.Errorf("in its chart, %s", withoutText(r.Object, err))
	}
	if !r.HoldsSecretValue {
		r.Warnings = append(r.Warnings, warnings...)
	}
	return objects, nil
}

// withoutText withholds a parser's words where a template may have put a secret into them, in any form.
func withoutText(of *bundle.Object, err error) string {
	if of.HoldsSecretValue {
		return "a manifest is malformed (the cause is withheld, since it may repeat a secret): render the chart with helm template and other values"
	}
	return err.Error()
}

// propose makes a record the release's next revision.
func (r *Rendering) propose(action Action, record *release.Record) (err error) {
	r.Action, r.Record, r.RecordSize, r.To = action, record, record.Size(), nameOf(record)
	record.Name, record.Namespace, record.ApplyMethod = r.Name, r.Namespace, "ssa"
	record.Info.Status, record.Info.LastDeployed = "pending-"+string(action), release.Now()
	record.Info.FirstDeployed = record.Info.LastDeployed
	if r.latest != nil {
		r.From = nameOf(r.deployed)
		if action != Install {
			record.Info.FirstDeployed = r.latest.Info.FirstDeployed
		}
		if r.Previous, err = refsIn(r.Object, r.records); err != nil {
			return err
		}
	}
	for _, o := range r.Objects {
		o.InForce, o.HasRun = false, action == Rollback
	}
	r.addNamespace()
	number := r.State.Latest().Number + 1
	if r.Resumes {
		number--
	}
	if r.PreHooks, err = Hooks(r.Object, record, "pre-"+string(action), number); err != nil {
		return err
	}
	if r.PostHooks, err = Hooks(r.Object, record, "post-"+string(action), number); err != nil {
		return err
	}
	for _, hook := range r.PreHooks {
		maps.Copy(r.Kinds, bundle.Definitions(hook.Objects))
	}
	return nil
}

func (r *Rendering) addNamespace() {
	if r.Release.CreateNamespace && !r.State.Exists() {
		namespace := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q, labels: {name: %[1]q}}}", r.Namespace)
		objects, _ := r.parse(bundle.Rendered{Text: "---\n" + namespace, Of: r.Object, Claim: marks.Shared}) // planning has checked the name
		r.addShared(objects)
	}
}

// Defines reports whether the rendering has an object. One that was listed before its kind was known may have a namespace too many.
func (r *Rendering) Defines(id object.ID) bool {
	return slices.ContainsFunc(r.Objects, func(o *bundle.Object) bool {
		return o.Name == id.Name && o.Kind == id.Kind && (o.Namespace == id.Namespace || o.Namespace == "" || id.Namespace == "") && o.GroupKind().Group == id.Group
	})
}

// KeepsNamespace reports the namespace that createNamespace promises never to delete, even if the chart has a template for it.
func (r *Rendering) KeepsNamespace(ref object.Ref) bool {
	return r.Release.CreateNamespace && ref.GroupKind() == kinds.Namespace && ref.Name == r.Namespace
}

// Hook is a hook of a record, with its manifest planned.
type Hook struct {
	*release.Hook
	Objects []*bundle.Object
	// HasPassword means that it is a Secret whose generated values are the cluster's, and may be nowhere else.
	HasPassword bool
}

// Hooks returns those of one event, or with "" of any, in the order of running. A generated name follows from the revision, so that a later invocation finds it.
func Hooks(of *bundle.Object, record *release.Record, event string, revision int) (hooks []*Hook, _ error) {
	for i, stored := range record.Hooks {
		if event != "" && !slices.Contains(stored.Events, event) {
			continue
		}
		objects, _, err := bundle.Rendered{Text: stored.Manifest, Of: of, Claim: marks.Passing, NameSeed: fmt.Sprint(event, revision, "/", i)}.Objects()
		if err != nil {
			return nil, object.InvalidInput.Errorf("in its hook %s, %s", stored.Path, withoutText(of, err))
		}
		markSecret(objects, record)
		hooks = append(hooks, &Hook{stored, objects, slices.ContainsFunc(objects, func(o *bundle.Object) bool { return o.GroupKind() == kinds.Secret && isCarried(record, o) })})
	}
	slices.SortStableFunc(hooks, func(a, b *Hook) int { return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name)) })
	return hooks, nil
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

// KindsOf returns the kinds of objects, each once.
func KindsOf(objects []*bundle.Object) []schema.GroupVersionKind {
	all := sets.New[schema.GroupVersionKind]()
	for _, o := range objects {
		all.Insert(o.GroupVersionKind())
	}
	return all.UnsortedList()
}
