package kustomize

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: [b]}}"

func jobOf(kustomization string) Job {
	return Job{Kustomization: "kustomization.yaml", Files: map[string][]byte{"kustomization.yaml": []byte(kustomization), "a.yaml": []byte(configMap)}}
}

func wantFailure(t *testing.T, err error, part string) {
	t.Helper()
	if failure, ok := errors.AsType[*Error](err); !ok || !strings.Contains(failure.Cause, part) {
		t.Errorf("got %v, want a fault of the input with %q", err, part)
	}
}

// Planning refuses these first. This is for a path that it does not see, as one that a patch writes.
func TestABuildReachesNoNetworkProgramOrFile(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the server was asked") }))
	defer server.Close()
	dir := t.TempDir()
	program, trace, outside := filepath.Join(dir, "git"), filepath.Join(dir, "ran"), filepath.Join(dir, "b.yaml")
	if err := errors.Join(os.WriteFile(program, []byte("#!/bin/sh\n: >"+trace), 0o755), os.WriteFile(outside, []byte(configMap), 0o644)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)

	for kustomization, cause := range map[string]string{
		"resources: [" + server.URL + "/a.yaml]":                         "is remote",
		"configMapGenerator: [{name: a, files: [" + server.URL + "/a]}]": "is remote",
		"components: [" + server.URL + "/org/repo.git]":                  "is remote",
		"resources: [" + outside + "]":                                   "does not exist",
		"generators: ['{apiVersion: example.com/v1, kind: Run, metadata: {name: a, annotations: {config.kubernetes.io/function: \"exec: {path: " + program + "}\"}}}']": "no plugin is run",
	} {
		_, err := Build(jobOf(kustomization))
		wantFailure(t, err, cause)
	}
	if _, err := os.Stat(trace); err == nil {
		t.Error("a program was run")
	}
}

func TestARunawayBuildIsStopped(t *testing.T) {
	var doublings []string
	for i := range 60 {
		doublings = append(doublings, fmt.Sprintf(`{"op": "copy", "from": "/data", "path": "/data/%d"}`, i))
	}
	job := jobOf("resources: [a.yaml]\npatches: [{target: {name: a}, patch: '[" + strings.Join(doublings, ",") + "]'}]")

	_, err := buildWithin(job, time.Hour, 48<<20)
	wantFailure(t, err, "more than the limit of 48 MiB of memory")
	_, err = buildWithin(job, 200*time.Millisecond, maxMemory)
	wantFailure(t, err, "longer than the limit")
}

// A parent that is killed closes the pipe. Its id would tell nothing on Windows, where that never changes.
func TestABuildEndsWithTheProgramThatWaits(t *testing.T) {
	job := jobOf("resources: [a.yaml]")
	for i := range 3000 {
		job.Files["a.yaml"] = fmt.Appendf(job.Files["a.yaml"], "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}", i)
	}
	input, _ := json.Marshal(request{job, maxMemory})
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stdin = []string{childVariable + "=1"}, bytes.NewReader(input)
	if output, err := child.CombinedOutput(); err == nil || len(output) > 0 {
		t.Errorf("the build went on, and ended with %v: %.100s", err, output)
	}
}
