package applier_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestTheSampleLivesOnExactlyItsRights(t *testing.T) {
	s := newScene(t)
	files := os.DirFS("../../manifests/sample")
	planWith := func(values map[string]string) *applier.Plan {
		plan, err := applier.NewPlan(applier.Bundle{Files: files, Replacements: values})
		s.must(nil, err)
		return plan
	}
	full, lean := planWith(map[string]string{"{{CACHE_ENDPOINT}}": "cache.example.com", "{{REPORT_SCHEDULE}}": "0 6 * * *"}), planWith(nil)
	settings, err := applier.ReadSettings(files)
	s.must(nil, err)
	teardown, err := settings.TeardownList()
	s.must(nil, err)

	rights, warnings, err := full.RBAC(t.Context(), "deployers", applier.RenderOptions{})
	s.must(nil, err)
	for _, warning := range warnings {
		_, command, isAdvice := strings.Cut(warning, "kubectl create namespace ")
		if !isAdvice {
			t.Fatalf("guessed: %v", warning)
		}
		cluster.Create(s, "kubectl-create", manifest("Namespace/"+strings.TrimSuffix(command, "` first")))
	}
	cluster.Apply(s, "kubectl", string(rights))
	s.config = s.proxy.As("deployer", "deployers")
	testbed.Eventually(s, "the rights to take effect", func() bool {
		_, err := s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
			return c.Apply(ctx, full, applier.ApplyOptions{DryRun: true})
		})
		return err == nil
	})

	s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		for _, plan := range []*applier.Plan{full, lean} {
			for _, phase := range []object.Phase{object.Base, object.PostHelm} {
				report := s.must(c.Apply(ctx, plan, applier.ApplyOptions{Phase: phase}))
				if pruned := object.Having(report.Removals, object.Deleted); (len(pruned) > 0) != (plan == lean) || len(report.CredentialWarnings) > 0 {
					t.Errorf("pruned %v, and warned %v", pruned, report.CredentialWarnings)
				}
			}
			s.must(c.Validate(ctx, plan, 2*time.Minute))
		}
		s.must(c.Teardown(ctx, teardown, false))
		report, err := c.Delete(ctx, lean.Set(), applier.DeleteOptions{RequestID: "1"})
		if len(report.Warnings) > 0 {
			t.Errorf("warned %v", report.Warnings)
		}
		return report, err
	}))
	if cluster.Get(s, "apps/v1", "Deployment", "shop", "web") != nil {
		t.Error("the Deployment outlived its set")
	}

	s.set = ""
	_, err = s.try(configMap("other, namespace: shop", ""))
	s.wantError(err, object.ApplyFailed, "forbidden")
}
