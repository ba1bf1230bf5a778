package handler_test

import (
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

// tooSmall has room for a few small objects, and none for a bulky bundle.
const tooSmall = 32

func bulky(letter string, names ...string) event {
	manifests := make([]string, len(names))
	for i, name := range names {
		manifests[i] = configMap(name, "a: "+strings.Repeat(letter, 200_000))
	}
	return event{"Manifest": stream(manifests...)}
}

func TestWhatCannotFitIsRefusedWithTheSizeThatItNeeds(t *testing.T) {
	r := newRig(t)
	r.config.MemorySize = tooSmall
	const need = "needs a MemorySize of 128, and the function has 32"
	large := bulky("x", "a", "b")
	for _, dryRun := range []bool{false, true} {
		r.fails(merged(large, event{"Action": "apply_manifests", "SetName": "$NS", "DryRun": dryRun}), object.InvalidInput, need)
	}
	r.answers(request("Create", "A", large), failed, need)
	r.wroteNothing()

	id := r.answers(request("Create", "B", holding("a", "b")), success).PhysicalResourceID
	r.proxy.Reset()
	r.answers(request("Update", "B", large, withID(id), after(holding("a", "b"))), failed, need)
	r.answers(request("Update", "B", bulky("x", "c", "d"), withID(id), after(holding("a", "b"))), failed, need)
	r.wroteNothing()

	r.config.MemorySize = 128
	r.answers(request("Update", "B", large, withID(id), after(holding("a", "b"))), success)
}

func TestAStackCannotOutgrowItsFunctionInSmallSteps(t *testing.T) {
	r := newRig(t)
	before := bulky("x", "a", "b")
	id := r.answers(request("Create", "A", before), success).PhysicalResourceID
	r.answers(request("Update", "A", before, withID(id), after(before)), success)

	r.config.MemorySize = tooSmall
	r.proxy.Reset()
	grown := event{"Manifest": stream(before["Manifest"].(string), configMap("c", "a: b"))}
	r.answers(request("Update", "A", grown, withID(id), after(before)), failed, "needs a MemorySize of 128")
	r.wroteNothing()
}

func TestNeitherARollbackNorADeleteIsRefusedForMemory(t *testing.T) {
	t.Parallel()
	before := bulky("x", "a", "b")
	for name, update := range map[string]struct {
		properties      event
		size            int
		status, records string
	}{
		"of a refused Update":            {bulky("y", "a", "b"), tooSmall, failed, ""},
		"of an Update that failed":       {event{"Manifest": stream(configMap("a", "a: b"), manifest("v1", "Service", "s", "spec: {selector: {app: none}, ports: [{port: 80}]}")), "WaitSeconds": 1}, 0, failed, ""},
		"of an Update that changed all":  {bulky("y", "a", "b"), 0, success, ""},
		"of an Update that pruned all":   {holding("c"), 0, success, ""},
		"of an Update that moved record": {before, 0, success, "$NS"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			id := r.answers(request("Create", "A", before), success).PhysicalResourceID
			r.config.MemorySize = update.size
			if update.records != "" {
				r.file("applier.yaml", "recordNamespace: "+update.records)
			}
			r.answers(request("Update", "A", update.properties, withID(id), after(before)), update.status)

			r.config.MemorySize = tooSmall
			delete(r.files, "applier.yaml")
			r.answers(request("Update", "A", before, withID(id), after(update.properties)), success, "needs a MemorySize of 128")
			r.hasConfigMaps("a b")
			r.answers(request("Delete", "A", before, withID(id)), success)
			r.hasConfigMaps("")
		})
	}
}
