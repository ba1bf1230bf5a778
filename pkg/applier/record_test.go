package applier_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"

	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func (s scene) record() string { return "Secret/" + inventory.Set{Name: s.set}.Address().Name }

// expireLock stands for the half minute after a run has died.
func (s scene) expireLock() { cluster.ExpireLock(s, s.ns, inventory.Set{Name: s.set}.Address().Name) }

// A record that cannot be opened stops every set's pruning, so this test runs alone.
func TestARecordThatCannotBeOpenedIsLeftAlone(t *testing.T) {
	data := func(key, value string) string {
		return fmt.Sprintf(`{"data": {%q: %q}}`, key, base64.StdEncoding.EncodeToString([]byte(value)))
	}
	for name, c := range map[string]struct{ patch, says string }{
		"a newer format": {data("version", "2"), "upgrade eksapply"},
		"no format":      {`{"data": {"version": null}}`, "damaged"},
		"no content":     {`{"data": {"record": null}}`, "damaged"},
		"other content":  {data("record", `{"entries": []}`), "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLoneScene(t)
			other := s.inSet("other")
			s.apply(configMap("a", ""), configMap("shared", ""))
			other.apply(configMap("b", ""), configMap("shared", ""))
			s.patch("someone", s.record(), c.patch)
			defer func() { cluster.Delete(s, s.get(s.record())) }()
			defer s.keepsUID("ConfigMap/a", "ConfigMap/shared")()

			s.proxy.Reset()
			_, err := s.try(configMap("new", ""))
			s.wantError(err, object.InvalidInput, c.says, "nothing was deleted")
			for _, options := range []applier.DeleteOptions{{}, {KeepObjects: true}} {
				_, err = s.delete(options)
				s.wantError(err, object.InvalidInput, c.says)
			}
			if writes := s.writes(); len(writes) > 0 {
				t.Errorf("wrote %v", writes)
			}
			_, err = other.try(configMap("b", ""))
			s.wantError(err, object.InvalidInput, c.says)
		})
	}
}

func TestNothingIsCreatedBeforeItIsRecorded(t *testing.T) {
	s := newScene(t)
	s.spoil(always, testbed.Fail(http.StatusForbidden), writesTo("secrets/eksapply."))
	_, err := s.try(configMap("c", ""))
	s.wantError(err, object.ApplyFailed, "the record of set NS")
	s.wantGone("ConfigMap/c")
}

func TestTwoRunsAtOnceEndInTheStateOfOne(t *testing.T) {
	s := newScene(t)
	for round := range 5 {
		var results []func() (*object.Report, error)
		for _, side := range []string{"a", "b"} {
			value := fmt.Sprint("{side: ", side, ", round: '", round, "'}")
			results = append(results, inBackground(func() (*object.Report, error) {
				return s.try(configMap("only-"+side, ""), manifest("ConfigMap/first", "data: "+value), manifest("Service/second, labels: "+value, "spec: {clusterIP: None}"))
			}))
		}
		for _, result := range results {
			s.must(result())
		}
		winner := s.field("ConfigMap/first", ".data.side")
		s.wantField("Service/second", ".metadata.labels.side", winner)
		s.get("ConfigMap/only-" + winner)
		s.wantGone("ConfigMap/only-" + map[string]string{"a": "b", "b": "a"}[winner])
	}
}

func TestASecondRunWaitsForTheLock(t *testing.T) {
	s := newScene(t)
	s.apply(configMap("c", "k: a"))
	release := s.hold("ConfigMap/c")
	cluster.Delete(s, s.get("ConfigMap/c"))
	s.must(s.meanwhile("example.com/hold", trying(configMap("c", "k: a")), func() {
		_, err := s.timingOutAt("another run").try(configMap("c", "k: b"))
		s.wantError(err, object.Unavailable, "another run holds set NS")
		s.must(s.meanwhile("another run", trying(configMap("c", "k: b")), release))
	}))
	s.wantField("ConfigMap/c", ".data.k", "b")
}

func TestAnInterruptedRunReleasesTheLock(t *testing.T) {
	s := newScene(t)
	plan := s.plan(configMap("c", ""))
	_, err := s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		ctx, interrupt := context.WithCancel(ctx)
		defer interrupt()
		s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
			if writesTo("configmaps")(r) {
				interrupt()
			}
			return testbed.Fault{Hang: writesTo("configmaps")(r)}
		})
		return c.Apply(ctx, plan, s.options)
	})
	s.wantError(err, object.Unavailable, "interrupted")
	s.wantField(s.record(), `.metadata.annotations.eksapply\.io/locked-by`, "")
}

func TestARepeatedRequestAppliesNothing(t *testing.T) {
	s := newScene(t)
	request := func(id, data string) (*object.Report, error) {
		s.options.RequestID = id
		return s.try(configMap("c", data))
	}
	s.must(request("1", "k: a"))
	s.must(request("2", "k: b"))
	s.proxy.Reset()
	s.must(request("1", "k: a"))
	s.wantField("ConfigMap/c", ".data.k", "b")
	if len(s.writes()) > 0 {
		t.Errorf("wrote %v", s.writes())
	}

	// A request that failed has not been completed.
	s.spoil(1, testbed.Fail(http.StatusForbidden), writesTo("configmaps"))
	_, err := request("3", "k: c")
	s.wantError(err, object.ApplyFailed)
	s.must(request("3", "k: c"))
	s.wantField("ConfigMap/c", ".data.k", "c")
}

func TestTheRecordsNamespace(t *testing.T) {
	s := newScene(t)
	settings := file("applier.yaml", "recordNamespace: NS-records")
	_, err := s.try(settings, configMap("c", ""))
	s.wantError(err, object.InvalidInput, "recordNamespace NS-records does not exist")
	s.wantGone("ConfigMap/c")

	namespace := manifest("Namespace/NS-records" + annotated("eksapply.io/prune: 'true'"))
	s.wantOutcomes(s.apply(settings, configMap("c", ""), namespace), "created ConfigMap/c", "created Namespace/NS-records")
	s.wantOutcomes(s.apply(settings, configMap("c", "")), "unchanged ConfigMap/c", "kept Namespace/NS-records")
}
