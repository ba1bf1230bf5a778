package rbac

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/source/revision"
	"github.com/eksapply/eksapply/internal/source/unread"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// A chart is one release in each state that it has, or may come to have.
type chart struct {
	next, installed, upgraded *rendering.Template
	stored                    []*rendering.Template
	fault                     error
}

func (c *chart) states() []*rendering.Template {
	return slices.DeleteFunc(append([]*rendering.Template{c.next, c.installed, c.upgraded}, c.stored...), func(t *rendering.Template) bool { return t == nil })
}

func renderCharts(ctx context.Context, plan *bundle.Plan, source *rendering.Source) (charts []*chart, _ error) {
	templates, err := source.Templates(ctx, plan)
	for _, t := range templates {
		charts = append(charts, &chart{next: t})
	}
	_ = parallel.Each(charts, func(c *chart) error {
		c.installed, c.upgraded, c.stored, c.fault = source.Relatives(ctx, c.next)
		return nil
	})
	faults := []error{err}
	for _, c := range charts {
		faults = append(faults, c.fault)
	}
	return charts, object.Join(faults...)
}

func withCharts(plan *bundle.Plan, charts []*chart) *bundle.Plan {
	var objects []*bundle.Object
	defined := map[schema.GroupKind]bundle.Definition{}
	for _, c := range charts {
		for _, t := range slices.Backward(c.states()) {
			objects = append(objects, t.Objects...)
			maps.Copy(defined, t.Kinds)
			maps.Copy(defined, bundle.Definitions(t.Hooks))
		}
	}
	return plan.With(objects, defined)
}

func (r *Rights) grantRelease(o *bundle.Object) {
	r.grantRevisions(o.Ref)
	if o.Release.CreateNamespace {
		r.grant(kube.Namespaces.At("", o.Namespace).Ref(), "get", "create", "patch")
	}
}

// grantRevisions cannot name the Secrets: each revision has a new one.
func (r *Rights) grantRevisions(of object.Ref) {
	r.grant(kube.Secrets.At(of.Namespace, "").Ref(), "get", "list", "watch", "create", "update", "patch", "delete")
	r.grant(kube.Claims.At(of.Namespace, "").Ref(), "list") // its Secrets stay while its claims do
}

// grantChart names no object in a namespace: a chart's next version may rename it, and the release's Secrets open that namespace anyway.
func (r *Rights) grantChart(c *chart) {
	moving := sets.New[object.ID]() // whose names follow the revision
	if c.upgraded != nil {
		moving = idsOf(c.installed).SymmetricDifference(idsOf(c.upgraded))
	}
	for _, t := range c.states() {
		for _, o := range slices.Concat(t.Objects, t.Hooks) {
			loose := *o
			if definition, defined := r.plan.Definition(o.GroupKind()); o.Namespace != "" && (!defined || definition.Namespaced) || moving.Has(o.ID()) && !t.KeepsNamespace(o.Ref) {
				loose.Name = ""
			}
			r.grantApply(&loose)
			r.grantValidate(&loose)
		}
		for _, path := range t.Lookups {
			r.grantLookup(path)
		}
	}
}

func idsOf(t *rendering.Template) sets.Set[object.ID] {
	ids := sets.New[object.ID]()
	for _, o := range slices.Concat(t.Objects, t.Hooks) {
		ids.Insert(o.ID())
	}
	return ids
}

var apiPath = regexp.MustCompile(`^/(?:api|apis/([^/]+))/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?$`)

func (r *Rights) grantLookup(path string) {
	if parts := apiPath.FindStringSubmatch(path); parts != nil {
		verb := "get"
		if parts[4] == "" {
			verb = "list"
		}
		r.add(target{group: parts[1], namespace: parts[2], resource: parts[3], name: parts[4]}, verb)
	}
}

// grantRecorded covers what the plan would prune, and what a rollback would bring back.
func (r *Rights) grantRecorded(ctx context.Context, source *rendering.Source) error {
	record, err := inventory.Read(ctx, source.Client, inventory.Set{Name: r.plan.Settings.Name, Namespace: r.plan.Settings.RecordNamespace})
	if err != nil {
		return err
	}
	others := map[object.ID]*bundle.Object{}
	for _, entry := range record.Entries {
		others[entry.ID()] = &bundle.Object{Ref: entry.Ref, NamesNamespace: true, JSON: []byte("{}"), HoldsSecretValue: entry.Secret}
	}
	for _, kept := range record.History.Revisions {
		if state, err := (revision.Reader{Client: source.Client, Record: record, Secrets: unread.StandIns}).Read(ctx, kept); err == nil { // or no rollback goes there
			for _, o := range state.Plan.Objects {
				others[o.ID()] = o
			}
		}
	}
	var faults []error
	for _, o := range others {
		switch {
		case r.plan.Holds(o.ID()):
		case release.Is(o.Ref):
			o.Release = cmp.Or(o.Release, &bundle.Release{})
			r.grantRelease(o)
			stored, err := source.StoredTemplates(ctx, o, release.Read(ctx, source.Client, o.Ref)[0])
			r.grantChart(&chart{stored: stored})
			faults = append(faults, err)
		default:
			r.grantApply(o)
			r.grantValidate(o)
		}
	}
	return object.Join(faults...)
}
