package handler_test

import (
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestMaxPruneOfAnEventOverridesTheBundles(t *testing.T) {
	r := newRig(t)
	r.file("applier.yaml", "{name: $NS, recordNamespace: $NS, maxPrune: 1}")
	r.file("a.yaml", configMap("a", ""), configMap("b", ""), configMap("c", ""))
	r.task(apply)
	r.file("a.yaml", configMap("a", ""))
	r.proxy.Reset()
	r.fails(event{"Action": apply}, object.InvalidInput, "prune 2 objects", "MaxPrune is 1")
	r.fails(event{"Action": apply, "MaxPrune": "0"}, object.InvalidInput, "MaxPrune is 0")
	r.fails(event{"Action": apply, "MaxPrune": -1}, object.InvalidInput, "MaxPrune")
	r.wroteNothing()
	r.has(r.task(apply, event{"MaxPrune": "2"}), "PrunedCount: 2")
}

func TestWhatADeleteMayAlsoTake(t *testing.T) {
	t.Parallel()
	bundle := event{"Adopt": "true", "Manifest": stream(configMap("adopted", "k: v"),
		"{apiVersion: v1, kind: Secret, metadata: {name: data, namespace: $NS, annotations: {eksapply.io/generate-keys: k}}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: protected, namespace: $NS, annotations: {eksapply.io/prune: 'false'}}}")}
	both := event{"DeleteAdopted": "true", "DeleteData": "true"}
	for name, c := range map[string]struct {
		options event
		// updated shows that the Delete is not the rollback of the Create.
		updated bool
		left    string
	}{
		"nothing more":          {nil, true, "adopted protected data"},
		"adopted objects":       {event{"DeleteAdopted": "true"}, true, "protected data"},
		"data":                  {event{"DeleteData": "true"}, true, "adopted protected"},
		"both":                  {both, true, "protected"},
		"both, in any rollback": {both, false, "adopted protected"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			cluster.Create(t, "kubectl-create", r.expand(configMap("adopted", "k: v")))
			r.answers(request("Create", "A", bundle), success)
			if c.updated {
				r.answers(request("Update", "A", merged(bundle, c.options), after(bundle)), success)
			}
			r.answers(request("Delete", "A", merged(bundle, c.options)), success)
			r.equal(strings.TrimSpace(r.names("v1", "ConfigMap")+" "+r.names("v1", "Secret")), c.left)
		})
	}
}

func TestAnOutputThatIsTooLargeFailsBeforeAnythingIsPruned(t *testing.T) {
	t.Parallel()
	large := func(bytes int) event {
		return event{"Manifest": configMap("a", "v: "+strings.Repeat("x", bytes)), "Outputs": event{"V": event{"Kind": "ConfigMap", "JsonPath": ".data.v"}}}
	}
	t.Run("of a resource", func(t *testing.T) {
		r := newRig(t)
		r.answers(request("Create", "A", holding("a", "b")), success)
		r.answers(request("Update", "A", large(5000), after(holding("a", "b"))), failed, "V")
		r.hasConfigMaps("a b")
	})
	t.Run("of a task", func(t *testing.T) {
		r := newRig(t)
		named := event{"Action": apply, "SetName": "$NS"}
		r.task(apply, named, holding("a", "b"))
		r.fails(merged(named, large(200_000)), object.InvalidInput, "utput")
		r.hasConfigMaps("a b")
	})
}
