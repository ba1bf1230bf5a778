package applier_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// newHelmScene is a scene with the worker.
func newHelmScene(t *testing.T) scene {
	s := newScene(t)
	s.connect.HelmWorker = cluster.HelmWorker(t)
	return s
}

// chart returns the files of the bundle's chart ./name, with these templates. A file() is put into the chart under its own name.
func chart(name string, templates ...string) []string {
	files := []string{file(name+"/Chart.yaml", "{apiVersion: v2, name: "+name+", version: 1.0.0}")}
	for _, text := range templates {
		if rest, named := strings.CutPrefix(text, "# FILE "); named {
			files = append(files, "# FILE "+name+"/"+rest)
		} else {
			files = append(files, file(name+"/templates/all.yaml", text))
		}
	}
	return files
}

// helmRelease writes a release, with more metadata after a comma in its name.
func helmRelease(name, spec string) string {
	return fmt.Sprintf("apiVersion: eksapply.io/v1\nkind: HelmRelease\nmetadata: {name: %s}\nspec: {%s}", name, spec)
}

// released returns a release and its chart. spec has fields to add, each ending in a comma.
func released(name, spec string, templates ...string) []string {
	folder, _, _ := strings.Cut(name, ",")
	return append(chart(folder, templates...), helmRelease(name, spec+" chart: ./"+folder))
}

func with(manifests []string, more ...string) []string { return slices.Concat(manifests, more) }

func hookAnnotation(events string) string { return annotated("helm.sh/hook: '" + events + "'") }

// Templates that many tests use.
var (
	greeting = configMap("greeting", `text: '{{ .Values.text | default "hello" }}'`)
	// dice changes with every rendering, as a generated certificate does.
	dice   = configMap("dice", "roll: '{{ randAlpha 12 }}'")
	server = workload("Deployment/server", "", "", "")
)

func stuckWorkload(name string) string {
	return strings.Replace(workload("Deployment/"+name, "", "", ""), "metadata: {labels: {", "metadata: {labels: {testbed/stuck: image-pull, ", 1)
}

// wantHistory compares the statuses of a release's revisions, oldest first.
func (s scene) wantHistory(name string, want ...string) {
	s.Helper()
	var got []string
	for _, secret := range cluster.List(s, "v1", "Secret", s.ns) {
		if labels := secret.GetLabels(); labels["owner"] == "helm" && labels["name"] == name {
			got = append(got, labels["status"])
		}
	}
	if !slices.Equal(got, want) {
		s.Errorf("the revisions of %s are %q, want %q", name, got, want)
	}
}

func revision(name string, number int) string {
	return fmt.Sprintf("Secret/sh.helm.release.v1.%s.v%d", name, number)
}

func (s scene) wantNothingWritten() {
	s.Helper()
	if writes := slices.DeleteFunc(s.writes(), func(r testbed.Request) bool { return r.Query.Has("dryRun") }); len(writes) > 0 {
		s.Errorf("want no write, got %v", writes)
	}
}

// disown takes eksapply's marks and record away, which leaves a release as the helm command makes it.
func (s scene) disown(name string) {
	s.Helper()
	s.must(s.delete(applier.DeleteOptions{KeepObjects: true}))
	for _, secret := range cluster.List(s, "v1", "Secret", s.ns) {
		for label := range secret.GetLabels() {
			if secret.GetLabels()["name"] == name && strings.Contains(label, "eksapply.io/") {
				cluster.Patch(s, "helm", &secret, fmt.Sprintf(`{"metadata": {"labels": {%q: null}}}`, label))
			}
		}
	}
}

func (s scene) diffText(manifests ...string) (string, *object.Report) {
	s.Helper()
	plan := s.plan(manifests...)
	var text strings.Builder
	report := s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		review, err := c.Review(ctx, plan, s.options.Phase)
		for _, change := range review.Changes {
			fmt.Fprintf(&text, "%s %s\n%s=>\n%s", change.Outcome, change.Ref, change.Before, change.After)
		}
		return review.Report, err
	}))
	return text.String(), report
}
