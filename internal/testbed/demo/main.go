// Command demo runs the real function on manifests/sample, against a local
// cluster and stand-ins for AWS, and tells what happens. It is `make demo`.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/eksapply/eksapply/internal/testbed"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	d := &demo{ctx: ctx}
	d.setUp()
	d.play()
	d.cleanUp()
	fmt.Println("\nThe cluster is gone again. README.md shows how to deploy the function.")
}

// demo has the methods of a test, so that it can use the test bed's helpers.
type demo struct {
	ctx      context.Context
	cleanups []func()
	dir      string

	cluster  *testbed.Cluster
	aws      *testbed.AWS
	charts   *testbed.ChartRepository
	function *testbed.Function
}

func (d *demo) Helper()                {}
func (d *demo) Cleanup(cleanup func()) { d.cleanups = append(d.cleanups, cleanup) }

func (d *demo) Fatalf(format string, args ...any) {
	interrupted := d.ctx.Err() != nil
	d.cleanUp()
	if interrupted {
		fmt.Fprintln(os.Stderr, "\nInterrupted; the cluster is gone again.")
		os.Exit(130)
	}
	fmt.Fprintf(os.Stderr, "The demo failed: "+format+"\n", args...)
	os.Exit(1)
}

func (d *demo) check(err error) {
	if err != nil {
		d.Fatalf("%v", err)
	}
}

func (d *demo) cleanUp() {
	for _, cleanup := range slices.Backward(d.cleanups) {
		cleanup()
	}
}

func (d *demo) setUp() {
	fmt.Println("Building the function, and starting a cluster and stand-ins for AWS on loopback...")
	dir, remove, err := testbed.TempDir()
	d.check(err)
	d.Cleanup(remove)
	d.dir = dir
	binary, err := testbed.BuildFunction(dir)
	d.check(err)
	_, err = testbed.BuildHelmWorker(dir)
	d.check(err)
	d.charts = testbed.StartChartRepository(d, testbed.ChartServerOptions{})
	bundle, err := filepath.Abs("manifests/sample")
	d.check(err)

	d.cluster, err = testbed.Start(d.ctx, testbed.Options{Nodes: true})
	d.check(err)
	d.Cleanup(d.cluster.Stop)
	d.aws = d.cluster.AWS(d)
	d.aws.AddCluster(testbed.Region, "demo", d.cluster.Config())

	env := append(d.aws.Env(), "MANIFESTS_DIR="+bundle, "CLUSTER_NAME=demo", "REGION="+testbed.Region, "PROJECT_NAME=shop")
	d.function, err = testbed.StartFunction(d.ctx, binary, env)
	d.check(err)
	d.Cleanup(d.function.Stop)
}
