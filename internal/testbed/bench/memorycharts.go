package main

import (
	"fmt"
	"log"
	"path/filepath"
	"strings"

	"github.com/eksapply/eksapply/internal/testbed"
)

// This file has the memory suite's jobs with charts. Their figures include the workers.

const refusal = "MemorySize"

// bundleOf publishes two versions of so many charts, and returns a set's folder and what puts a version of them there.
func (m *memoryRig) bundleOf(set, spec string, count int, build func(i int, name, version string) testbed.Chart) (dir string, use func(version int)) {
	repository := testbed.NewChartRepository(testbed.ChartServerOptions{})
	m.repositories = append(m.repositories, repository)
	all := &platform{repository: repository.URL, spec: spec}
	for i := range count {
		c := chart{name: fmt.Sprint(set, "-", i), versions: []string{"1.0.0", "1.1.0"}, values: []byte("{}")}
		for _, version := range c.versions {
			repository.Add(build(i, c.name, version))
		}
		all.charts = append(all.charts, c)
	}
	dir = m.folder(set)
	m.write(filepath.Join(dir, "applier.yaml"), []byte("name: "+set))
	m.writeReleases(dir, all, 0)
	return dir, func(version int) { m.writeReleases(dir, all, version) }
}

// lifeOf takes a set that has been installed through the rest of its life.
func (m *memoryRig) lifeOf(dir string, use func(int), count int) {
	m.job("the same, unchanged", dir, applying, "UnchangedCount", count)
	use(1)
	m.job("the same, upgraded in a dry run", dir, trying, "UpdatedCount", count)
	m.job("the same, upgraded", dir, applying, "UpdatedCount", count)
	m.job("the same, checked for drift", dir, event{Action: "check_drift", SetName: filepath.Base(dir)}, "CheckedCount", 1)
	m.job("the same, rolled back", dir, event{Action: "rollback_manifests"}, "UpdatedCount", count)
	m.accessOf(dir)
	m.job("the same, deleted", dir, deleting, "DeletedCount", count)
}

// accessOf has the rights worked out, which takes every revision of every release.
func (m *memoryRig) accessOf(dir string) {
	result, s, err := m.runCapped(dir, event{Action: "check_access"})
	switch {
	case err == nil && strings.Contains(fmt.Sprint(result), "to apply, validate and prune it"):
		m.show("the same, its access checked", s)
	case err != nil && strings.Contains(err.Error(), "not reached: bundle rights"):
		m.show("the same, its access checked until time ran out", s)
	default:
		log.Fatalf("check_access did not get to the bundle's rights: %v, %v", result, err)
	}
}

// endlessHook never ends, since no controller runs.
const endlessHook = `{apiVersion: batch/v1, kind: Job, metadata: {name: endless, annotations: {helm.sh/hook: post-upgrade}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "pause:1"}]}}}}`

// retries leaves a large release with as many failed revisions as Helm keeps, whose objects may all be in the cluster.
func (m *memoryRig) retries() {
	dir, use := m.bundleOf("retried", "timeout: 2s, ", 1, func(_ int, name, version string) testbed.Chart {
		files := bulkyFiles(7, true)
		if version != "1.0.0" {
			files["templates/hook.yaml"] = endlessHook
		}
		return testbed.NewChart(name, version, files)
	})
	m.job("a chart of 7 MB, installed", dir, applying, "CreatedCount", 1)
	use(1)
	for try := range 10 {
		m.failure(fmt.Sprint("the same, upgraded in vain, try ", try+1), dir, applying, "hook")
	}
	m.accessOf(dir)
	m.job("the same, rolled back", dir, event{Action: "rollback_manifests"}, "UpdatedCount", 1)
	m.job("the same, deleted", dir, deleting, "DeletedCount", 1)
}

// fitsOrIsRefused tries an install. If that is let through, all else must fit; if not, it must have written nothing.
func (m *memoryRig) fitsOrIsRefused(title, set string, count int, build func(i int, name, version string) testbed.Chart) (fits bool) {
	dir, use := m.bundleOf(set, "", count, build)
	result, s, err := m.runCapped(dir, applying)
	switch {
	case err == nil && result["CreatedCount"] == float64(count):
		m.show(title+", installed", s)
		m.lifeOf(dir, use, count)
		return true
	case err == nil || !strings.Contains(err.Error(), refusal):
		log.Fatalf("%s: neither installed nor refused for its size: %v", title, err)
	case m.cluster.Get(testbed.Standalone{}, "v1", "Namespace", "", set+"-0") != nil:
		log.Fatalf("%s: refused after a write: %v", title, err)
	}
	m.show(title+", refused", s)
	if *verbose {
		fmt.Println(" ", err)
	}
	return false
}

// bulkyChart renders to ConfigMaps of half a megabyte. A template either holds that text, or repeats a part of it.
func bulkyChart(megabytes int, holdsText bool) func(int, string, string) testbed.Chart {
	return func(_ int, name, version string) testbed.Chart {
		return testbed.NewChart(name, version, bulkyFiles(megabytes, holdsText))
	}
}

func bulkyFiles(megabytes int, holdsText bool) map[string]string {
	files := map[string]string{}
	for i := range 2 * megabytes {
		part := randomText(20)
		text := fmt.Sprintf("{{ repeat 25000 %q }}", part)
		if holdsText {
			text = strings.Repeat(part, 25_000)
		}
		files[fmt.Sprintf("templates/%d.yaml", i)] = fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: data-%d}\ndata: {key: v%s}\n", i, text)
	}
	return files
}

func (m *memoryRig) releases() {
	for _, count := range []int{40, 12, 8, 6, 4} {
		if m.fitsOrIsRefused(fmt.Sprintf("%d releases that render 4 MB each", count), fmt.Sprint("many", count), count, bulkyChart(4, false)) {
			return
		}
	}
	log.Fatal("not even the fewest releases fit")
}

func (m *memoryRig) chartSizes() {
	for _, megabytes := range []int{24, 16, 12, 10, 8, 7, 6, 5, 4} {
		if m.fitsOrIsRefused(fmt.Sprintf("a chart of %d MB", megabytes), fmt.Sprint("large", megabytes), 1, bulkyChart(megabytes, true)) {
			return
		}
	}
	log.Fatal("not even the smallest chart fits")
}

func (m *memoryRig) platform() {
	if !m.fitsOrIsRefused("the seven heavy charts", "heavy", len(shapes), func(i int, name, version string) testbed.Chart {
		return shapes[i].named(name).chart(version)
	}) {
		log.Fatal("they should fit")
	}
}

// scaling fails if ten times the charts take more than ten times as long.
func (m *memoryRig) scaling() {
	var seconds []float64
	for _, count := range []int{10, 100} {
		dir, _ := m.bundleOf(fmt.Sprint("small", count), "", count, func(_ int, name, version string) testbed.Chart { return testbed.WorkloadChart(name, version) })
		seconds = append(seconds, m.job(fmt.Sprintf("%d charts of ten objects, installed", count), dir, applying, "CreatedCount", count).elapsed.Seconds())
	}
	if seconds[1] > 10*seconds[0] {
		m.excesses++
	}
}
