package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
)

const memorySize, mostMemory = 256, 230 // MiB

// memoryJobs are the largest that the limits allow, by what their bundles hold.
var memoryJobs = map[string]func(*memoryRig){
	"deployments": (*memoryRig).deployments,
	"crds":        (*memoryRig).crds,
	"configmaps":  (*memoryRig).configMaps,
	"revisions":   (*memoryRig).revisions,
	"records":     (*memoryRig).records,
	"refusals":    (*memoryRig).refusals,
	"releases":    (*memoryRig).releases,
	"chart-sizes": (*memoryRig).chartSizes,
	"retries":     (*memoryRig).retries,
	"platform":    (*memoryRig).platform,
	"scaling":     (*memoryRig).scaling,
}

// memorySuite runs each job once, and with no delay: its memory hardly varies, and it takes the API server minutes.
func memorySuite(p *programs, _ []string) {
	jobs, excesses := choose("memory job", *memoryList, memoryJobs), 0
	capped, limit := p.cappedFunction(memorySize)
	fmt.Printf("\nPeak memory at MemorySize %d, under %s\n\n", memorySize, limit)
	for _, name := range jobs {
		m := &memoryRig{rig: newRig(p, testbed.Options{NoControllers: true}), capped: capped}
		// Memory is measured, not time, so a busy machine may take longer than Lambda would allow.
		m.env = append(m.env, fmt.Sprint("AWS_LAMBDA_FUNCTION_MEMORY_SIZE=", memorySize), "AWS_LAMBDA_FUNCTION_TIMEOUT=3600")
		memoryJobs[name](m)
		for _, repository := range m.repositories {
			repository.Close()
		}
		m.close()
		excesses += m.excesses
	}
	if excesses > 0 {
		log.Fatalf("%d jobs took more than %d MiB, or else too long", excesses, mostMemory)
	}
}

var (
	applying   = event{Action: "apply_manifests"}
	trying     = event{Action: "apply_manifests", DryRun: true}
	validating = event{Action: "validate_manifests"}
	deleting   = event{Action: "delete_manifests"}
)

func scaled(count int) int { return max(1, count**percent/100) }

func (m *memoryRig) deployments() {
	count := scaled(8000)
	dir := m.writeBundle("deployments", count, largeDeployment)
	m.job(fmt.Sprintf("%d Deployments of 150 variables, created", count), dir, applying, "CreatedCount", count)
	m.job("the same, unchanged", dir, applying, "UnchangedCount", count)
	m.failure("the same, unchanged, and awaited in vain", dir, event{Action: "apply_manifests", WaitSeconds: 1}, "NotReady")
	m.writeBundle("deployments", count, largeDeployment)
	m.job("the same, all changed", dir, applying, "UpdatedCount", count)
	m.job("the same, deleted", dir, deleting, "DeletedCount", count)
}

func (m *memoryRig) crds() {
	count := scaled(100)
	dir := m.writeBundle("definitions", count, largeCRD)
	m.job(fmt.Sprintf("%d CRDs, created", count), dir, applying, "CreatedCount", count)
	m.job("the same, validated", dir, validating, "ValidatedCount", count)
}

func (m *memoryRig) configMaps() {
	count := scaled(100)
	dir := m.writeBundle("configuration", count, largeConfigMap)
	m.job(fmt.Sprintf("%d ConfigMaps of random data, created", count), dir, applying, "CreatedCount", count)
	m.writeBundle("configuration", count, largeConfigMap)
	m.job("the same, all changed, in a dry run", dir, trying, "UpdatedCount", count)
	m.job("the same, all changed", dir, applying, "UpdatedCount", count)
}

// revisions needs input that compresses, or no plan would be stored.
func (m *memoryRig) revisions() {
	const sets = 5
	count := scaled(100)
	var dir string
	for set := range sets {
		dir = m.writeBundle(fmt.Sprint("revised-", set), count, repetitiveConfigMap)
		m.job(fmt.Sprintf("%d repetitive ConfigMaps, created in set %d", count, set+1), dir, applying, "CreatedCount", count)
	}
	m.job("all these sets, checked for drift", dir, event{Action: "check_drift"}, "CheckedCount", sets)
	m.writeBundle(filepath.Base(dir), count+1, func(namespace string, i int) string {
		if i == count {
			return largeDeployment(namespace, i) // which no controller makes ready
		}
		return repetitiveConfigMap(namespace, i)
	})
	m.failure("one of them, all changed, failed and rolled back", dir,
		event{Action: "apply_manifests", WaitSeconds: 1, RollbackOnFailure: true}, "was rolled back to revision 1")
}

func (m *memoryRig) records() {
	dir := m.writeBundle("neighbour", 1, func(namespace string, _ int) string { return configMap(namespace, "leaving") })
	m.storeRecords(scaled(400), 1000)
	m.job(fmt.Sprintf("one ConfigMap created, beside %d sets of 1000 objects", scaled(400)), dir, applying, "CreatedCount", 1)
	m.job("the same, deleted", dir, deleting, "DeletedCount", 1)
}

// refusals are not scaled, since a part of them would fit.
func (m *memoryRig) refusals() {
	m.failure("10000 Deployments of 6 KB of random data, refused", m.writeBundle("random", 10_000, randomDeployment), applying, "needs a MemorySize")
	m.failure("a List of 500000 keys beside 45 MB, refused", m.writeBundle("dense", 76, func(namespace string, i int) string {
		if i == 0 {
			return denseList(namespace)
		}
		return largeConfigMap(namespace, i)
	}), applying, "takes all of the function's MemorySize")
}

type memoryRig struct {
	*rig
	// capped starts the function under the cap.
	capped       string
	excesses     int
	repositories []*testbed.ChartRepository
}

// job stops the benchmark unless the result has that count, so that nothing passes by doing less.
func (m *memoryRig) job(title, dir string, e event, counter string, want int) sample {
	result, s, err := m.runCapped(dir, e)
	if err != nil || result[counter] != float64(want) {
		log.Fatalf("%s: %s is %v, and should be %d; the error is %v", title, counter, result[counter], want, err)
	}
	m.show(title, s)
	return s
}

// failure is a job that must end in an error with this phrase.
func (m *memoryRig) failure(title, dir string, e event, phrase string) {
	_, s, err := m.runCapped(dir, e)
	if err == nil || !strings.Contains(err.Error(), phrase) {
		log.Fatalf("%s: the error should say %q, and is %v", title, phrase, err)
	}
	m.show(title, s)
	if *verbose {
		fmt.Println(" ", err)
	}
}

func (m *memoryRig) show(title string, s sample) {
	if s.peakKiB == 0 {
		fmt.Printf("%-60s done; this system does not show its memory\n", title)
		return
	}
	fmt.Printf("%-60s %4d MiB %6.1f s %6.1f s of own CPU\n", title, s.peakKiB>>10, s.elapsed.Seconds(), s.own.Seconds())
	if s.peakKiB > mostMemory<<10 {
		m.excesses++
	}
}

// lastWords are the start of what Go prints as it dies.
var lastWords = regexp.MustCompile(`(?m)^(fatal error|panic|runtime): .*(\n.*){0,60}`)

func (m *memoryRig) runCapped(dir string, e event) (result map[string]any, _ sample, err error) {
	ctx := context.Background()
	f, err := testbed.StartFunction(ctx, m.capped, append([]string{"MANIFESTS_DIR=" + dir}, m.env...))
	testbed.ExitOn(err)
	defer f.Stop()

	e.ClusterName, e.Region = m.direct.cluster, testbed.Region
	peak := watchMemory(func() []int { return childrenOf(f.EmulatorPID()) })
	start := time.Now()
	payload, err := f.Invoke(ctx, e)
	if err == nil {
		err = json.Unmarshal(payload, &result)
	} else if crash := lastWords.FindString(f.Logs()); crash != "" {
		err = fmt.Errorf("%w\n%s", err, crash)
	}
	pid := childOf(f.EmulatorPID())
	return result, sample{elapsed: time.Since(start), peakKiB: max(peak(), peakMemory(pid)), own: processorTime(pid) + childrensTime(pid)}, err
}
