package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing/fstest"

	"github.com/eksapply/eksapply/internal/testbed"
)

// deployOffline plays a function in a VPC with no route to the charts.
func (d *demo) deployOffline() {
	fmt.Println("\nLock the chart, and store it in its bundle (eksapply lock --vendor)")
	folder := filepath.Join(d.dir, "add-ons")
	d.check(os.CopyFS(folder, fstest.MapFS{"add-ons.yaml": {Data: []byte(d.addOns("^1").Manifest)}}))
	tool, err := testbed.BuildTool(d.dir)
	d.check(err)
	lock := exec.CommandContext(d.ctx, tool, "lock", "-f", folder, "--vendor")
	lock.Env, lock.Stderr = d.aws.Env(), os.Stderr
	said, err := lock.Output()
	d.check(err)
	fmt.Printf("  %s", said)

	var zipped bytes.Buffer
	zipper := zip.NewWriter(&zipped)
	d.check(zipper.AddFS(os.DirFS(folder)))
	d.check(zipper.Close())
	d.aws.PutObject("releases", "add-ons.zip", zipped.Bytes())
	d.charts.Close()
	fmt.Println("  the repository is switched off")

	task := event{Action: "diff_manifests", SetName: "add-ons", Namespace: "shop", URL: "s3://releases/add-ons.zip"}
	got := <-d.start("Ask the function what that bundle would change", task)
	var diff struct{ Summary, Diff string }
	d.check(got.err)
	if d.check(json.Unmarshal(got.payload, &diff)); !strings.Contains(diff.Diff, "+version: 1.1.0") {
		d.Fatalf("the diff lacks the chart's version:\n%s", diff.Diff)
	}
	fmt.Printf("  %s, and %d lines of Markdown for a pull request\n", diff.Summary, strings.Count(diff.Diff, "\n"))

	task.Action, task.WaitSeconds = "apply_manifests", 120
	d.succeeds("Deploy the vendored chart", task)
	d.showImage("search", "search:1.1.0")
}
