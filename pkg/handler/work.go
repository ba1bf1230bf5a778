package handler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"

	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/grant"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/cloud"
	"github.com/eksapply/eksapply/pkg/object"
)

// expectingGrants is for a stack's request, which follows its policies at once, and whose failure rolls a deployment back.
func (call *invocation) expectingGrants(ctx context.Context) context.Context {
	return grant.Expect(ctx, func(denial error) { call.log.Info("waiting", "for", "a retry: "+denial.Error()) })
}

func (call *invocation) connect(ctx context.Context, r *request) (*applier.Cluster, error) {
	account, err := call.account()
	if err != nil {
		return nil, err
	}
	config, err := account.RESTConfig(ctx, r.cluster)
	if err != nil {
		return nil, err
	}
	logged := map[string]bool{}
	return applier.Connect(ctx, config, applier.Options{
		Grace:   grant.Delay,
		Cloud:   account,
		OnEntry: func(entry object.Entry) { call.logEntry(ctx, entry, r.dryRun) },
		OnWait: func(what string) {
			if !logged[what] {
				logged[what] = true
				call.log.Info("waiting", "for", what)
			}
		},
	})
}

func (call *invocation) logEntry(ctx context.Context, entry object.Entry, dryRun bool) {
	level := slog.LevelInfo
	switch {
	case entry.Outcome == object.Failed:
		level = slog.LevelError
	case entry.Outcome != object.Kept && !entry.Outcome.IsChange():
		level = slog.LevelDebug
	}
	attributes := []any{"apiVersion", entry.APIVersion, "kind", entry.Kind, "namespace", entry.Namespace, "name", entry.Name}
	if entry.File != "" {
		attributes = append(attributes, "file", entry.Location())
	}
	if entry.Version != "" {
		attributes = append(attributes, "chartVersion", entry.Versions())
	}
	if entry.Cause != "" {
		attributes = append(attributes, "cause", entry.Cause)
	}
	if dryRun {
		attributes = append(attributes, "dryRun", true)
	}
	call.log.Log(ctx, level, string(entry.Outcome), attributes...)
}

func (call *invocation) logWarnings(report *object.Report) {
	for _, warning := range slices.Concat(report.Warnings, report.CredentialWarnings) {
		call.log.Warn(warning)
	}
}

// withPlan plans while it connects, since neither needs the other, and then does the work.
// A fault in the bundle is reported at once, whatever the state of the cluster.
func (call *invocation) withPlan(ctx context.Context, r *request, work func(*applier.Cluster, *applier.Plan) (*object.Report, error)) (*object.Report, error) {
	var (
		plan    *applier.Plan
		cluster *applier.Cluster
	)
	connecting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	err := parallel.Do(
		func() (err error) {
			defer func() {
				if plan == nil {
					giveUp()
				}
			}()
			plan, err = call.plan(ctx, r)
			return err
		},
		func() (err error) {
			cluster, err = call.connect(connecting, r)
			return err
		},
	)
	if cluster != nil {
		defer cluster.Close()
	}
	if err != nil {
		return nil, err
	}
	call.hasPlan.Store(true)
	report, err := work(cluster, plan)
	call.note(report)
	return r.warned(report), err
}

func (call *invocation) plan(ctx context.Context, r *request) (*applier.Plan, error) {
	bundle, err := call.bundle(ctx, r)
	if err != nil {
		return nil, err
	}
	if len(r.secretRefs) > 0 {
		account, err := call.account()
		if err != nil {
			return nil, err
		}
		if bundle.Secrets, bundle.SecretReferences, err = account.Secrets(ctx, r.secretRefs); r.onlyReviews {
			bundle.UnreadSecrets, err = applier.UnreadSecrets(err)
		}
		if err != nil {
			return nil, err
		}
	}
	return applier.NewPlan(bundle)
}

// bundle returns all that a plan is made from but the secrets.
func (call *invocation) bundle(ctx context.Context, r *request) (applier.Bundle, error) {
	bundle, err := call.source(ctx, r)
	r.fillIn(&bundle)
	return bundle, err
}

func (r *request) fillIn(bundle *applier.Bundle) {
	bundle.Replacements, bundle.Namespace, bundle.SetName, bundle.Adopt = r.replacements, r.namespace, r.setName, r.adopt
	bundle.MaxPrune, bundle.Kustomize, bundle.History = r.maxPrune, r.kustomize, r.history
	if r.manifest.asObjects {
		bundle.Replacements = insideJSON(r.replacements)
	}
}

// source returns the request's own manifests or, without any, the packaged ones.
func (call *invocation) source(ctx context.Context, r *request) (applier.Bundle, error) {
	if r.isForPackage() {
		if call.config.Bundle == nil {
			return applier.Bundle{}, object.InvalidInput.Errorf("the function has no packaged bundle: give Manifest or Url, build it with BUNDLE, or check MANIFESTS_DIR")
		}
		return applier.Bundle{Files: call.config.Bundle}, nil
	}
	// A Delete reads no manifests, so it looks for the record where the package says.
	packaged, err := applier.ReadSettings(call.config.Bundle)
	if err != nil {
		return applier.Bundle{}, err
	}
	bundle := applier.Bundle{Text: r.manifest.text, RecordNamespace: cmp.Or(r.recordNamespace, packaged.Set().Namespace)}
	if r.url == "" {
		return bundle, nil
	}
	account, err := call.account()
	if err != nil {
		return bundle, err
	}
	download, err := account.Fetch(ctx, r.url)
	bundle.Files, bundle.Text, bundle.TextName = download.Files(r.kustomize), download.Text, download.Name
	return bundle, err
}

// insideJSON spells replacements for the inside of a JSON string, which is
// where they land in manifests that came as objects.
func insideJSON(replacements map[string]string) map[string]string {
	escaped := map[string]string{}
	for key, value := range replacements {
		quoted, _ := json.Marshal(value) // a string always encodes
		escaped[key] = string(quoted[1 : len(quoted)-1])
	}
	return escaped
}

// withoutCluster is the report of a deletion from a cluster that is gone.
func (call *invocation) withoutCluster(why error) *object.Report {
	call.log.Warn(why.Error())
	return &object.Report{Warnings: []string{why.Error()}}
}

// deleteSet succeeds at once if the cluster is gone, and all its objects with it.
func (call *invocation) deleteSet(ctx context.Context, r *request, options applier.DeleteOptions) (*object.Report, error) {
	cluster, err := call.connect(ctx, r)
	if errors.Is(err, cloud.ErrNoCluster) {
		return call.withoutCluster(err), nil
	}
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	packaged, err := applier.ReadSettings(call.config.Bundle)
	if err != nil {
		return nil, err
	}
	set := packaged.Set()
	set.Name, set.Namespace = cmp.Or(r.setName, set.Name), cmp.Or(r.recordNamespace, set.Namespace)
	report, err := cluster.Delete(ctx, set, options)
	call.note(report)
	return report, err
}
