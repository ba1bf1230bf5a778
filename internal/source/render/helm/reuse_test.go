package helm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

// loneWorker does one job at a time, and stays alive between them. started counts its processes.
func loneWorker(t *testing.T, proxy *testbed.Proxy) (workers *Workers, started func() int) {
	dir := t.TempDir()
	script := filepath.Join(dir, "worker")
	if err := os.Symlink(cluster.HelmWorker(t), script+".real"); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(script, []byte("#!/bin/sh\necho >>\"$0.starts\"\nexec \"$0.real\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	workers = NewWorkers(workersAt(t, proxy.Config()).client, script)
	workers.share = workers.bytes
	t.Cleanup(workers.Hold())
	return workers, func() int { return len(must(os.ReadFile(script + ".starts"))) }
}

func notes(t *testing.T, workers *Workers, template string) Result {
	t.Helper()
	result, err := workers.Render(t.Context(), jobOf(map[string]string{"templates/NOTES.txt": template}))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestJobsThatWaitTogetherShareAWorkerAndItsDiscovery(t *testing.T) {
	const jobs = 12
	proxy := cluster.Proxy(t)
	workers, started := loneWorker(t, proxy)
	workers.memory.TryAcquire(workers.bytes) // until all are waiting
	var rendering sync.WaitGroup
	for i := range jobs {
		rendering.Go(func() {
			job := jobOf(map[string]string{"templates/NOTES.txt": "{{ .Release.Revision }}"})
			job.Revision = i
			if result, err := workers.Render(t.Context(), job); err != nil || result.Record.Info.Notes != fmt.Sprint(i) {
				t.Errorf("job %d got %+v, %v", i, result.Record, err)
			}
		})
	}
	testbed.Eventually(t, "all jobs to wait", func() bool {
		workers.mutex.Lock()
		defer workers.mutex.Unlock()
		return workers.holds > jobs
	})
	workers.memory.Release(workers.bytes)
	rendering.Wait()
	// The last job may not have looked at the clock yet.
	discoveries := slices.DeleteFunc(proxy.Requests(), func(r testbed.Request) bool { return r.Path != "/version" })
	if started() != 1 || len(discoveries) > 2 {
		t.Errorf("%d jobs took %d processes and %d discoveries", jobs, started(), len(discoveries))
	}
}

func TestALaterJobOfAWorkerSeesTheClusterAsItIs(t *testing.T) {
	const template = `{{ .Capabilities.APIVersions.Has "later.example.com/v1" }}`
	workers, started := loneWorker(t, cluster.Proxy(t))
	before := notes(t, workers, template)
	cluster.Apply(t, "test", testbed.CRD("later.example.com", "Widget", true))
	testbed.Eventually(t, "the worker to see the new group", func() bool { return notes(t, workers, template).Record.Info.Notes == "true" })
	if before.Record.Info.Notes != "false" || started() != 1 {
		t.Errorf("before the CRD it said %s, and %d processes were started", before.Record.Info.Notes, started())
	}
}

func TestAJobLeavesNothingToTheNext(t *testing.T) {
	workers, started := loneWorker(t, cluster.Proxy(t))
	namespace := cluster.Namespace(t)
	cluster.Apply(t, "test", "{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: "+namespace+"}, stringData: {a: b}}")
	first := notes(t, workers, `{{ define "mine" }}{{ end }}{{ .Capabilities.APIVersions.Has "a/v1" }}`+
		`{{ len (lookup "v1" "Secret" "`+namespace+`" "a") }}`)
	if !first.ReadSecrets || len(first.Lookups) != 1 || !first.Misses.AnyOf([]string{"a/v1"}) {
		t.Errorf("the first job gave %+v", first)
	}
	_, err := workers.Render(t.Context(), jobOf(map[string]string{"templates/a.yaml": `{{ include "mine" . }}`}))
	wantError(t, err, object.InvalidInput, `no template "mine"`)
	if next := notes(t, workers, ""); next.ReadSecrets || next.Lookups != nil || next.Misses.AnyOf([]string{"a/v1"}) || started() != 1 {
		t.Errorf("the next job gave %+v, after %d processes", next, started())
	}
}

func TestAChartThatEndsItsWorkerFailsAlone(t *testing.T) {
	workers, started := loneWorker(t, cluster.Proxy(t))
	workers.share, workers.bytes = 64<<20, 64<<20
	notes(t, workers, "") // so that no start counts against the time
	for cause, template := range map[string]string{
		"more than 64 MiB": `{{ $a := "a" }}{{ range 30 }}{{ $a = print $a $a }}{{ end }}{{ range 1000000 }}{{ range 1000000 }}{{ end }}{{ end }}`,
		"more than 500ms":  `{{ range 1000000 }}{{ range 1000000 }}{{ end }}{{ end }}`,
	} {
		if strings.HasSuffix(cause, "ms") {
			workers.time = 500 * time.Millisecond
		}
		_, err := workers.Render(t.Context(), jobOf(map[string]string{"templates/a.yaml": template}))
		wantError(t, err, object.InvalidInput, cause)
		if workers.time = renderTime; notes(t, workers, "fine").Record.Info.Notes != "fine" {
			t.Errorf("after %s, the next job went wrong", cause)
		}
	}
	if started() != 3 {
		t.Errorf("%d processes were started", started())
	}
}

func TestAChartMissesOnlyTheVersionsThatCouldChangeIt(t *testing.T) {
	workers, _ := loneWorker(t, cluster.Proxy(t))
	for template, wanted := range map[string][]string{
		`{{ .Capabilities.APIVersions.Has "apps/v1" }}`:                                   nil,
		`{{ if false }}{{ .Capabilities.APIVersions.Has "a.example.com/v1" }}{{ end }}`:   nil,
		`{{ .Capabilities.APIVersions.Has (print "a.example" ".com/v1") }}`:               {"a"},
		`{{ (deepCopy .).Capabilities.APIVersions.Has "b.example.com/v1" }}`:              {"b"},
		`{{ tpl "{{ $.Capabilities.APIVersions.Has \"a.example.com/v1\" }}" . }}`:         {"a"},
		`{{ lookup "b.example.com/v1" "Widget" "" "" }}`:                                  {"b"},
		`{{ has "a.example.com/v1" .Capabilities.APIVersions }}`:                          {"a", "b"},
		`{{ range .Capabilities.APIVersions }}{{ end }}`:                                  {"a", "b"},
		`{{ $all := .Capabilities.APIVersions }}{{ .Capabilities.APIVersions.Has "v1" }}`: {"a", "b"},
	} {
		result, _ := workers.Render(t.Context(), jobOf(map[string]string{"templates/NOTES.txt": template})) // the lookup fails
		got := slices.DeleteFunc([]string{"a", "b"}, func(group string) bool { return !result.Misses.AnyOf([]string{group + ".example.com/v1"}) })
		if !slices.Equal(got, wanted) {
			t.Errorf("%s misses %q, want %q", template, got, wanted)
		}
	}
}

func TestWhatOnlyParsesWithItsSchemaIsRenderedWhole(t *testing.T) {
	definition := strings.Replace(testbed.CRD("anchored.example.com", "Widget", true), "openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}\n",
		"openAPIV3Schema:\n          type: &type object\n    - {name: v2, served: true, schema: {openAPIV3Schema: {type: *type}}}\n", 1)
	_, release := rendered(t, cluster.Config(), jobOf(map[string]string{
		"crds/a.yaml": definition, "templates/a.yaml": definition, "templates/NOTES.txt": `{{ .Capabilities.APIVersions.Has "anchored.example.com/v2" }}`,
	}))
	if !strings.Contains(definition, "*type") || !strings.Contains(release.Manifest, definition) || release.Info.Notes != "true" {
		t.Errorf("the notes are %q, and the manifest %s", release.Info.Notes, release.Manifest)
	}
}
