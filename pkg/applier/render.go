package applier

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/eksapply/eksapply/internal/caller/rbac"
	"github.com/eksapply/eksapply/internal/caller/template"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/source/unread"
	"github.com/eksapply/eksapply/pkg/object"
)

// RenderOptions say how to render a plan's charts outside a run.
type RenderOptions struct {
	// Cluster, if set, answers `lookup` and says which kinds it serves. It is only read.
	Cluster *Cluster
	// Options give the Cloud and the HelmWorker where there is no Cluster.
	Options Options
	// KubeVersion is what charts see. It defaults to the cluster's, or to a recent one.
	KubeVersion string
	// Secrets is asked for the unread secrets that a repository's credentials need.
	Secrets SecretSource
}

// render does work with a source of charts, and a plan that can log in to their repositories.
func (p *Plan) render(ctx context.Context, options RenderOptions, work func(*bundle.Plan, *rendering.Source) error) error {
	source := rendering.Source{Workers: helm.NewWorkers(nil, options.Options.HelmWorker), Charts: &chart.Fetcher{Cloud: options.Options.Cloud}}
	defer source.Charts.Close()
	if options.Cluster != nil {
		source = *options.Cluster.runner.Source
		source.Client.Hide(p.plan.Masker())
	}
	source.KubeVersion = options.KubeVersion
	references := map[string]string{}
	for key := range p.unread {
		if p.plan.LogsInWith(unread.StandIn(key)) {
			references[key] = p.secrets.references[key]
		}
	}
	if len(references) == 0 || options.Secrets == nil {
		return work(p.plan, &source)
	}
	values, err := options.Secrets(ctx, references)
	if err != nil {
		return fmt.Errorf("a chart's repository needs it: %w", err)
	}
	var pairs []string
	for key, value := range values {
		pairs = append(pairs, unread.StandIn(key), value)
	}
	return work(p.plan.WithLogins(strings.NewReplacer(pairs...).Replace), &source)
}

// Template returns every object of both phases as YAML, with the charts rendered. It shows each of the bundle's UnreadSecrets as its token, and so takes no Secrets.
func (p *Plan) Template(ctx context.Context, options RenderOptions) (manifests []byte, warnings []string, err error) {
	if len(p.secrets.values) > 0 {
		return nil, nil, object.InvalidInput.Errorf("a template would show the values of Secrets: name them in UnreadSecrets")
	}
	err = p.render(ctx, options, func(plan *bundle.Plan, source *rendering.Source) error {
		charts, err := source.Templates(ctx, plan)
		for _, t := range charts {
			warnings = append(warnings, t.Warnings...)
		}
		if err == nil {
			manifests = template.Print(plan, charts, p.unread)
		}
		return err
	})
	return manifests, warnings, err
}

// RBAC returns, as YAML, the least roles with which a Kubernetes group can
// apply, validate, prune and tear down this plan, and their bindings. The
// warnings name what had to be guessed, and the namespaces that must exist.
func (p *Plan) RBAC(ctx context.Context, group string, options RenderOptions) (manifests []byte, warnings []string, err error) {
	err = p.render(ctx, options, func(plan *bundle.Plan, source *rendering.Source) error {
		needed, err := rbac.For(ctx, plan, source)
		if err != nil {
			return err
		}
		manifests, warnings = needed.Manifests(group), needed.Guesses()
		for _, namespace := range needed.NewNamespaces() {
			warnings = append(warnings, "a Role needs its namespace before the bundle can make it: if it is missing, run `kubectl create namespace "+namespace+"` first")
		}
		return nil
	})
	return manifests, warnings, err
}

// withMissingRights adds to a failure for want of one right all the others that the plan needs, so that one grant mends it.
func (c *Cluster) withMissingRights(ctx context.Context, plan *bundle.Plan, failure error) error {
	if !kube.NamesMissingRight(failure) {
		return failure
	}
	ctx, stop := context.WithTimeout(ctx, 20*time.Second)
	defer stop()
	needed, err := rbac.For(ctx, plan, c.runner.Source)
	if err != nil { // as when a lookup is forbidden too
		offline, _ := rbac.For(ctx, plan, &rendering.Source{Workers: helm.NewWorkers(nil, c.options.HelmWorker), Charts: c.runner.Source.Charts})
		needed.Add(offline)
	}
	lacking, err := needed.Lacking(ctx, c.client)
	if err != nil || len(lacking) == 0 {
		return failure
	}
	return fmt.Errorf("%w\nof the rights that `eksapply rbac` prints for this bundle, the caller lacks: %s", failure, strings.Join(lacking, "; "))
}
