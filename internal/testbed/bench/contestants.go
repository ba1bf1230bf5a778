package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
)

// A task is a bundle and what is to be done with it.
type task struct {
	dir string
	// objects are what the cluster is to hold, and before what it holds. Only the floor is told.
	objects, before []*unstructured.Unstructured
	// platform, if set, has the charts, of which version is the index.
	platform *platform
	version  int
}

// A contestant does a task in a new process.
type contestant func(*rig, route, task) sample

var appliers = map[string]contestant{
	"function": runFunction,
	"kubectl":  runKubectl,
	"flux":     runFlux,
	"floor":    runFloor,
}

func runKubectl(r *rig, via route, t task) sample {
	return run(r.command("kubectl", "--kubeconfig", via.kubeconfig, "apply", "--server-side", "-f", t.dir))
}

func runFlux(r *rig, via route, t task) sample {
	return execute([]string{"HOME=" + r.dir}, r.tool("flux"), via.kubeconfig, t.dir)
}

func runFunction(r *rig, via route, t task) sample {
	return r.invoke(via, t.dir, event{Action: "apply_manifests"})
}

func runValidation(r *rig, via route, t task) sample {
	return r.invoke(via, t.dir, event{Action: "validate_manifests"})
}

type event struct {
	Action, ClusterName, Region string
	WaitSeconds                 int    `json:",omitempty"`
	History                     *int   `json:",omitempty"`
	SetName                     string `json:",omitempty"`
	DryRun                      bool   `json:",omitempty"`
	RollbackOnFailure           bool   `json:",omitempty"`
}

func (r *rig) invoke(via route, dir string, e event) sample {
	settings := filepath.Join(dir, "applier.yaml")
	testbed.ExitOn(os.WriteFile(settings, fmt.Appendf(nil, "name: %s\n", filepath.Base(dir)), 0o644))
	defer os.Remove(settings) // the others would take it for a manifest

	e.ClusterName, e.Region = via.cluster, testbed.Region
	return r.coldStart(append([]string{"MANIFESTS_DIR=" + dir}, r.env...), e)
}

// coldStart times an event: the emulator starts the function's process when it arrives.
func (r *rig) coldStart(env []string, e any) sample {
	ctx := context.Background()
	f, err := testbed.StartFunction(ctx, r.function(), env)
	testbed.ExitOn(err)
	defer f.Stop()

	peak := watchMemory(func() []int { return childrenOf(f.EmulatorPID()) })
	start := time.Now()
	_, err = f.Invoke(ctx, e)
	elapsed := time.Since(start)
	if err != nil {
		log.Fatalf("%sthe function failed: %v", f.Logs(), err)
	}
	pid := childOf(f.EmulatorPID())
	return sample{elapsed: elapsed, peakKiB: max(peak(), peakMemory(pid)), own: processorTime(withDescendants(pid)...) + childrensTime(pid)}
}
