package main

import (
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
)

var installers = map[string]contestant{"function": installWithFunction, "helm": installWithHelm, "helmfile": installWithHelmfile, "floor": runFloor}

// chartsSuite has each contestant install a platform, do so again, and upgrade all of it. Charts have CRDs, so each gets a new cluster.
func chartsSuite(p *programs, entries []string) {
	if _, err := testbed.Program("helmfile"); err != nil {
		fmt.Println("\ncharts are not timed: `make bench` needs micromamba to install helm and helmfile")
		return
	}
	dir := *chartFolder
	if dir == "" {
		dir = p.writeHeavyCharts()
	}
	platform := p.readPlatform(dir)
	repository := p.publish(platform)
	defer repository.Close()
	line, distant := delay(repository.URL)
	defer line.Close()
	platform.repository = distant

	older, newer := p.render(platform, 0), p.render(platform, 1)
	steps := []struct {
		scenario        string
		version         int
		objects, before []*unstructured.Unstructured
	}{{"first install", 0, older, nil}, {"unchanged", 0, older, older}, {"new versions", 1, newer, older}}

	r := &rig{programs: p, options: testbed.Options{NoControllers: !*controllers}}
	for range r.rounds() {
		for _, name := range among(entries, installers) {
			r.start()
			r.warmUp()
			for _, step := range steps {
				t := task{dir: p.folder("platform"), objects: step.objects, before: step.before, platform: platform, version: step.version}
				r.measure(step.scenario, name, installers[name], t)
				r.verifyPlatform(name, t)
			}
			r.close()
		}
	}
	r.print(fmt.Sprintf("Installing %d charts of %d objects", len(platform.charts), len(older)), "helm")
}

// warmUp has the API server build what it builds only once, such as the schemas that helm asks for.
func (r *rig) warmUp() {
	archive := filepath.Join(r.dir, "warm-up.tgz")
	r.write(archive, testbed.WorkloadChart("warm-up", "1.0.0").Tgz())
	r.helm("--kubeconfig", r.direct.kubeconfig, "install", "warm-up", archive)
}

func installWithFunction(r *rig, via route, t task) sample {
	r.writeReleases(t.dir, t.platform, t.version)
	return runFunction(r, via, t)
}

func (p *programs) writeReleases(dir string, of *platform, version int) {
	var releases []byte
	for _, c := range of.charts {
		releases = fmt.Appendf(releases, `---
apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: %[1]q, namespace: %[1]q}
spec: {chart: %[1]q, %srepository: %q, version: %q, createNamespace: true, values: %s}
`, c.name, of.spec, of.repository, c.versions[version], c.values)
	}
	p.write(filepath.Join(dir, "releases.yaml"), releases)
}

// installWithHelm starts all releases at once. Helm keeps its caches between runs.
func installWithHelm(r *rig, via route, t task) sample {
	var commands []*exec.Cmd
	for _, c := range t.platform.charts {
		commands = append(commands, r.command("helm4", "--kubeconfig", via.kubeconfig, "upgrade", "--install", c.name, c.name, "--repo", t.platform.repository,
			"--version", c.versions[t.version], "--namespace", c.name, "--create-namespace", "--values", r.valuesFile(c)))
	}
	return run(commands...)
}

func installWithHelmfile(r *rig, via route, t task) sample {
	file, text := filepath.Join(r.dir, "helmfile.yaml"), fmt.Appendf(nil, "repositories: [{name: bench, url: %q}]\nreleases:\n", t.platform.repository)
	for _, c := range t.platform.charts {
		text = fmt.Appendf(text, "- {name: %[1]q, namespace: %[1]q, chart: %q, version: %q, values: [%q]}\n", c.name, "bench/"+c.name, c.versions[t.version], r.valuesFile(c))
	}
	r.write(file, text)
	return run(r.command("helmfile", "--file", file, "--helm-binary", program("helm4"), "--kubeconfig", via.kubeconfig, "sync"))
}

// verifyPlatform stops the benchmark unless each release is deployed and has its objects.
func (r *rig) verifyPlatform(contestant string, t task) {
	if contestant != "floor" {
		secrets := r.cluster.List(testbed.Standalone{}, "v1", "Secret", "")
		for _, c := range t.platform.charts {
			if !slices.ContainsFunc(secrets, func(s unstructured.Unstructured) bool {
				return s.GetLabels()["name"] == c.name && s.GetLabels()["status"] == "deployed"
			}) {
				log.Fatalf("%s has not deployed %s", contestant, c.name)
			}
		}
	}
	// Helm upgrades nothing of a crds/, and so never makes the CRDs that a new version brings.
	r.verify(slices.DeleteFunc(slices.Clone(t.objects), func(o *unstructured.Unstructured) bool {
		return contestant != "function" && t.version > 0 && o.GetKind() == "CustomResourceDefinition"
	}))
}
