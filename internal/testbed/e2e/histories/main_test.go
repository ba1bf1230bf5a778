// Package histories_test plays random histories of one deployment against the function, and checks its promises after every step.
package histories_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

var (
	first, count = testbed.SeedFlags(6)
	until        = flag.String("until", "", "begin no further history once this promise is broken")
	// isOver means that it has been.
	isOver atomic.Bool
)

// A bed is a cluster and an AWS account.
type bed struct {
	*testbed.Cluster
	aws *testbed.AWS
}

func TestHistories(t *testing.T) {
	debug.SetGCPercent(400) // as in RunTests
	worker, err := testbed.BuildHelmWorker(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(worker)+string(os.PathListSeparator)+os.Getenv("PATH"))
	// What histories keep, claims and CRDs above all, would slow one cluster down.
	const perCluster = 50
	for from, end := *first, *first+*count; from < end; from += perCluster {
		b := startBed(t)
		t.Run(fmt.Sprint("from ", from), func(t *testing.T) {
			for seed := from; seed < min(from+perCluster, end); seed++ {
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					if t.Parallel(); isOver.Load() {
						t.SkipNow()
					}
					newHistory(t, b, seed).play()
				})
			}
		})
		b.aws.Close()
		b.Stop()
	}
}

func startBed(t *testing.T) bed {
	cluster, err := testbed.Start(t.Context(), testbed.Options{Nodes: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	aws, err := testbed.NewAWS(cluster)
	if err != nil {
		t.Fatal(err)
	}
	aws.Setenv(t)
	return bed{cluster, aws}
}
