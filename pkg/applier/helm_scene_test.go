package applier_test

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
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

// generated writes a Secret whose password is made once and then looked up, as a database's chart does. data has keys to add.
func generated(name, data string) string {
	return manifest("Secret/"+name, `data: {`+data+` password: '{{ dig "data" "password" (randAlpha 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "`+name+`") }}'}`)
}

// bundlings are the two ways to put objects into a bundle.
var bundlings = map[string]func(objects ...string) []string{
	"manifests": func(objects ...string) []string { return objects },
	"a chart":   func(objects ...string) []string { return released("web", "", objects...) },
}

func eachBundling(t *testing.T, test func(s scene, bundle func(...string) []string)) {
	t.Parallel()
	for name, bundle := range bundlings {
		t.Run(name, func(t *testing.T) { test(newHelmScene(t), bundle) })
	}
}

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

// stored returns the release that one of Helm's revisions holds.
func (s scene) stored(name string, number int) map[string]any {
	s.Helper()
	decode := func(text io.Reader) io.Reader { return base64.NewDecoder(base64.StdEncoding, text) }
	text, err := gzip.NewReader(decode(decode(strings.NewReader(s.field(revision(name, number), ".data.release")))))
	s.must(nil, err)
	var release map[string]any
	s.must(nil, json.NewDecoder(text).Decode(&release))
	return release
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
