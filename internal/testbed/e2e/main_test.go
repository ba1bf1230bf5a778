// Package e2e_test drives the built programs: the function under Lambda's
// runtime emulator, and the terminal tool.
package e2e_test

import (
	"context"
	"errors"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

var (
	functionBinary, toolBinary string

	cluster *testbed.Cluster
	// account knows the cluster as "main".
	account *testbed.AWS
)

func TestMain(m *testing.M) { os.Exit(runTests(m)) }

func runTests(m *testing.M) int {
	dir, remove, err := testbed.TempDir()
	if err != nil {
		log.Fatal(err)
	}
	defer remove()
	var functionErr, toolErr, clusterErr error
	functionBinary, functionErr = testbed.BuildFunction(dir)
	toolBinary, toolErr = testbed.BuildTool(dir)
	cluster, clusterErr = testbed.Start(context.Background(), testbed.Options{Nodes: true})
	if err := errors.Join(functionErr, toolErr, clusterErr); err != nil {
		log.Fatal(err)
	}
	defer cluster.Stop()
	if account, err = testbed.NewAWS(cluster); err != nil {
		log.Fatal(err)
	}
	defer account.Close()
	account.AddCluster(testbed.Region, "main", cluster.Config())
	return cluster.RunTests(m)
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in: %s", phrase, text)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
