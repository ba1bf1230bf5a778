package handler

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/doctor"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/cloud"
)

func (call *invocation) checkAccess(ctx context.Context, r *request) (ending, error) {
	packaged, err := applier.ReadSettings(call.config.Bundle)
	if err != nil {
		return ending{}, err
	}
	once := &invocation{Handler: &Handler{config: call.config, account: call.account}, log: call.log}
	checked := doctor.Request{
		Account: call.account, Cluster: r.cluster, Secrets: r.secretRefs,
		Set: applier.Set{Name: r.setName, Namespace: cmp.Or(r.recordNamespace, packaged.Set().Namespace)},
	}
	if account, err := call.account(); err == nil { // else the identity fails
		account = account.WithoutRetries()
		checked.Charts, once.account = account, func() (*cloud.Account, error) { return account, nil }
	}
	switch {
	case r.url != "":
		var fetched applier.Bundle
		checked.Sources = []doctor.Source{{Name: "Url", Open: func(ctx context.Context) (err error) {
			fetched, err = once.bundle(ctx, r)
			return err
		}}}
		checked.Bundle = func(context.Context) (applier.Bundle, error) { return fetched, nil }
	case !r.isForPackage() || r.kustomize != "" || call.packagesManifests():
		checked.Bundle = func(ctx context.Context) (applier.Bundle, error) { return call.bundle(ctx, r) }
	}
	findings := doctor.Run(ctx, checked)
	return ending{accessResult(findings, r.warnings), findings.Summary()}, findings.Err()
}

// packagesManifests is false for a package that only has settings.
func (call *invocation) packagesManifests() bool {
	if call.config.Bundle == nil {
		return false
	}
	files, err := applier.BundleFiles(call.config.Bundle)
	return err != nil || slices.ContainsFunc(files, func(name string) bool { return !strings.HasPrefix(strings.ToLower(name), "applier.") })
}

// AccessResult is the result of check_access. Only eksapply's own packages can make its findings.
func AccessResult(findings doctor.Findings) json.RawMessage { return accessResult(findings, nil) }

func accessResult(findings doctor.Findings, warnings []string) json.RawMessage {
	status := doctor.Passed
	if findings.Err() != nil {
		status = doctor.Failed
	}
	return fitResult(func(c *cutter) any {
		checks, warned := cut(c, findings, func(f doctor.Finding) doctor.Finding { return f }), cut(c, warnings, clipped)
		return struct {
			Status    doctor.Outcome `json:"status"`
			Checks    []doctor.Finding
			Warnings  []string
			Truncated bool `json:",omitempty"`
		}{status, checks, warned, c.truncated}
	})
}
