package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/eksapply/eksapply/internal/testbed"
)

const chartCount = 10

// A platform is the releases of one contestant in one round: each of the charts, in one namespace.
type platform struct{ repository, namespace, version string }

func chartName(i int) string { return fmt.Sprintf("shop-%04d", i) }

// chartsSuite has the function and helm each install ten charts, do so again, and upgrade them all.
func chartsSuite(p *programs, _ []string) {
	r := newRig(p, testbed.Options{NoControllers: !*controllers})
	defer r.close()
	_, err := testbed.BuildHelmWorker(filepath.Dir(r.function()))
	testbed.ExitOn(err)

	repository := testbed.NewChartRepository(testbed.ChartServerOptions{})
	defer repository.Close()
	for i := range chartCount {
		repository.Add(testbed.WorkloadChart(chartName(i), "1.0.0"))
		repository.Add(testbed.WorkloadChart(chartName(i), "1.1.0"))
	}
	distant := r.delay(repository.URL)

	entries := []string{"function", "helm"}
	if _, err := testbed.Program("helm4"); err != nil {
		fmt.Println("\nhelm takes no part: `make bench` needs micromamba to install it")
		entries = entries[:1]
	}
	type step struct{ scenario, version string }
	installers := map[string]func(platform) contestant{"function": withFunction, "helm": withHelm}
	for round := range r.rounds() {
		for _, name := range entries {
			namespace := fmt.Sprintf("charts-%s-%d", name, round) // the apply suite has the plain name for its folder
			for _, step := range []step{{"first install", "1.0.0"}, {"unchanged", "1.0.0"}, {"new versions", "1.1.0"}} {
				wanted := platform{distant, namespace, step.version}
				r.measure(step.scenario, name, installers[name](wanted), task{dir: r.folder(namespace)})
				r.verifyReleases(wanted)
			}
		}
	}
	r.print(fmt.Sprintf("Installing %d charts of ten objects", chartCount), "helm")
}

const releaseManifest = `---
apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: %[1]s, namespace: %[2]s}
spec: {chart: %[1]s, repository: %[3]q, version: %[4]s, createNamespace: true}
`

func withFunction(p platform) contestant {
	return func(r *rig, via route, t task) sample {
		var releases strings.Builder
		for i := range chartCount {
			fmt.Fprintf(&releases, releaseManifest, chartName(i), p.namespace, p.repository, p.version)
		}
		testbed.ExitOn(os.WriteFile(filepath.Join(t.dir, "releases.yaml"), []byte(releases.String()), 0o644))
		return runFunction(r, via, t)
	}
}

// withHelm installs one chart after another, as a script does. Helm keeps its caches between runs.
func withHelm(p platform) contestant {
	return func(r *rig, via route, _ task) (total sample) {
		helm, err := testbed.Program("helm4")
		testbed.ExitOn(err)
		for i := range chartCount {
			one := execute([]string{"HOME=" + r.dir}, helm, "--kubeconfig", via.kubeconfig, "upgrade", "--install", chartName(i), chartName(i),
				"--repo", p.repository, "--version", p.version, "--namespace", p.namespace, "--create-namespace")
			total.elapsed += one.elapsed
			total.own += one.own
			total.peakKiB = max(total.peakKiB, one.peakKiB)
		}
		return total
	}
}

// verifyReleases stops the benchmark unless each chart has a deployed revision, and its objects are in the cluster.
func (r *rig) verifyReleases(p platform) {
	deployed := 0
	for _, secret := range r.cluster.List(testbed.Standalone{}, "v1", "Secret", p.namespace) {
		if labels := secret.GetLabels(); labels["owner"] == "helm" && labels["status"] == "deployed" {
			deployed++
		}
	}
	if deployed != chartCount {
		log.Fatalf("%s has %d deployed releases, not %d", p.namespace, deployed, chartCount)
	}
	rendered := r.folder("rendered")
	testbed.ExitOn(testbed.Workload(rendered, p.namespace, chartCount, p.version))
	r.verify(rendered)
}
