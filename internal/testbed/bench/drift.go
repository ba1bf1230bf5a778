package main

import (
	"fmt"
	"log"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
)

// driftSuite shows what revisions cost an apply, and a drift check beside an apply that changes nothing.
func driftSuite(p *programs, _ []string) {
	r := newRig(p, testbed.Options{NoControllers: !*controllers})
	defer r.close()

	withoutHistory := func(r *rig, via route, t task) sample {
		return r.invoke(via, t.dir, event{Action: "apply_manifests", History: new(0)})
	}
	checkDrift := func(r *rig, via route, t task) sample {
		return r.invoke(via, t.dir, event{Action: "check_drift", SetName: filepath.Base(t.dir)})
	}
	var objects []*unstructured.Unstructured
	for round := range r.rounds() {
		kept, bare := task{dir: r.folder(fmt.Sprintf("kept-%d", round))}, task{dir: r.folder(fmt.Sprintf("bare-%d", round))}
		for _, step := range []struct{ scenario, tag string }{{"first apply", "1.0"}, {"new image tag", "1.1"}} {
			generate(kept.dir, step.tag)
			generate(bare.dir, step.tag)
			r.measure(step.scenario, "apply", runFunction, kept)
			r.measure(step.scenario, "History 0", withoutHistory, bare)
		}
		r.measure("unchanged", "apply", runFunction, kept)
		r.measure("unchanged", "check_drift", checkDrift, kept)
		objects = objectsIn(kept.dir)
		r.verify(objects)
	}
	r.print(fmt.Sprintf("Revisions and drift of %d objects", len(objects)), "apply")

	for _, scenario := range []string{"first apply", "new image tag"} {
		if more := r.result(scenario, "apply").writes() - r.result(scenario, "History 0").writes(); more != 1 {
			log.Fatalf("%s: the revision cost %d writes, and should cost one", scenario, more)
		}
	}
	if !*controllers && r.result("unchanged", "apply").writes()+r.result("unchanged", "check_drift").writes() > 0 {
		log.Fatal("an unchanged apply or a drift check wrote")
	}
}
