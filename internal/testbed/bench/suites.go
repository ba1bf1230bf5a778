package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/eksapply/eksapply/internal/testbed"
)

var suites = map[string]func(p *programs, entries []string){
	"apply":    applySuite,
	"validate": validateSuite,
	"drift":    driftSuite,
	"crowded":  crowdedSuite,
	"charts":   chartsSuite,
	"cdk":      cdkSuite,
	"memory":   memorySuite,
}

// applySuite has each contestant create a bundle of its own, apply it again, and change its image.
func applySuite(p *programs, entries []string) {
	r := newRig(p, testbed.Options{NoControllers: !*controllers})
	defer r.close()

	type step struct{ scenario, tag string }
	steps := []step{{"first apply", "1.0"}}
	if *controllers {
		// Controllers have touched the objects by now, so one repeat has more to look at than the next.
		steps = append(steps, step{"first repeat", "1.0"})
	}
	steps = append(steps, step{"unchanged", "1.0"}, step{"new image tag", "1.1"})

	var t task
	for round := range r.rounds() {
		for _, name := range among(entries, appliers) {
			t = task{dir: r.folder(fmt.Sprintf("%s-%d", name, round))}
			for _, step := range steps {
				generate(t.dir, step.tag)
				t.before, t.objects = t.objects, objectsIn(t.dir)
				r.measure(step.scenario, name, appliers[name], t)
				r.verify(t.objects)
			}
		}
	}
	r.print(fmt.Sprintf("Applying %d objects", len(t.objects)), "kubectl")
}

// validateSuite compares validation with reading the same objects one by one.
func validateSuite(p *programs, _ []string) {
	r := newRig(p, testbed.Options{Nodes: true})
	defer r.close()

	dir := r.folder("validate")
	generate(dir, "1.0")
	t := task{dir: dir, objects: objectsIn(dir)}
	runFunction(r, r.direct, t)
	r.invoke(r.direct, dir, event{Action: "validate_manifests", WaitSeconds: 240})

	for range r.rounds() {
		r.measure("all ready", "function", runValidation, t)
		r.measure("all ready", "one by one", readOneByOne, t)
	}
	r.verify(t.objects)
	r.print(fmt.Sprintf("Validating %d objects", len(t.objects)), "one by one")
}

// crowdedSuite shows whether the function pays for objects that are not its own, but of the same kind.
func crowdedSuite(p *programs, _ []string) {
	r := newRig(p, testbed.Options{NoControllers: !*controllers})
	defer r.close()

	const strangers = 5000
	namespaces := map[string]string{"alone": r.cluster.Namespace(testbed.Standalone{}), "crowded": r.cluster.Namespace(testbed.Standalone{})}
	var group errgroup.Group
	group.SetLimit(16)
	for i := range strangers {
		group.Go(func() error {
			r.cluster.Create(testbed.Standalone{}, "stranger", configMap(namespaces["crowded"], "stranger-"+strconv.Itoa(i)))
			return nil
		})
	}
	testbed.ExitOn(group.Wait())

	for round := range r.rounds() {
		for _, name := range []string{"alone", "crowded"} {
			dir := r.folder(fmt.Sprintf("%s-%d", name, round))
			for i := range 3 {
				own := fmt.Sprintf("own-%d-%d", round, i)
				testbed.ExitOn(os.WriteFile(filepath.Join(dir, own+".yaml"), []byte(configMap(namespaces[name], own)), 0o644))
			}
			r.measure("first apply", name, runFunction, task{dir: dir})
			r.measure("unchanged", name, runFunction, task{dir: dir})
			r.verify(objectsIn(dir))
		}
	}
	r.print(fmt.Sprintf("The function with 3 ConfigMaps, alone and among %d of others", strangers), "alone")
}

func configMap(namespace, name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: %s, name: %s}\ndata: {key: value}\n", namespace, name)
}

func generate(dir, tag string) {
	if *generator == "" {
		testbed.ExitOn(testbed.Workload(dir, filepath.Base(dir), *apps, tag))
		return
	}
	execute(nil, *generator, dir, strconv.Itoa(*apps), tag)
}
