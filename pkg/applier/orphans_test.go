package applier_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func recordsIn(namespace string) string { return file("applier.yaml", "recordNamespace: "+namespace) }

func TestTheRecordMovesWithItsNamespace(t *testing.T) {
	t.Parallel()
	for name, caller := range map[string]func(s scene, request string) scene{"a task's": func(s scene, _ string) scene { return s }, "a stack's": scene.request} {
		t.Run(name, func(t *testing.T) {
			s, other := newScene(t), cluster.Namespace(t)
			s.given("eks", configMap("patched", "k: first"))
			caller(s, "1").apply(configMap("stays", "a: b, dropped: x"), configMap("leaves", ""), configMap("patched", "k: ours"))

			moved := []string{recordsIn(other), configMap("stays", "a: b"), manifest("ConfigMap/patched")}
			s.wantOutcomes(caller(s, "2").apply(moved...), "updated ConfigMap/stays", "updated ConfigMap/patched", "deleted ConfigMap/leaves")
			s.wantField("ConfigMap/stays", ".data", `{"a":"b"}`)
			s.wantField("ConfigMap/patched", ".data.k", "first")
			s.wantGone(s.record())
			s.proxy.Reset()
			s.apply(moved...)
			s.wantNoWrites(5)

			s.wantOutcomes(caller(s, "3").apply(stays), "updated ConfigMap/stays", "kept ConfigMap/patched") // and back
			s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{})), "deleted ConfigMap/stays")
			if left := cluster.List(s, "v1", "Secret", other); len(left) > 0 {
				t.Errorf("%s is left", left[0].GetName())
			}
		})
	}
}

func TestAStacksRecordMovesAlthoughAllItsObjectsChange(t *testing.T) {
	s := newScene(t)
	s.request("1").apply(configMap("old", ""))
	s.wantOutcomes(s.request("2").apply(recordsIn(cluster.Namespace(t)), configMap("new", "")), "created ConfigMap/new", "deleted ConfigMap/old")
}

func TestACopyOfABundleInAnotherNamespaceIsAnotherSet(t *testing.T) {
	s, other := newScene(t), cluster.Namespace(t)
	shared := manifest("ClusterRole/NS")
	s.apply(shared, configMap("app", ""))
	s.wantOutcomes(s.apply(recordsIn(other), shared, configMap("app, namespace: "+other, "")), "unchanged ClusterRole/NS", "created ConfigMap/app")
	s.get("ConfigMap/app")
	s.get(s.record())
}

func TestWhatAnyoneCanCreateBlocksNothing(t *testing.T) {
	const labelled = ", labels: {eksapply.io/record: 'true'}"
	for name, plant := range map[string]func(victim, stranger scene){
		"a Secret with the label": func(_, s scene) { s.given("anyone", manifest("Secret/junk"+labelled)) },
		"a record of a newer format": func(_, s scene) {
			s.given("anyone", manifest("Secret/eksapply.x.0123456789abcdef"+labelled, "type: eksapply.io/record", "stringData: {version: '9'}"))
			s.Cleanup(func() { cluster.Delete(s, s.get("Secret/eksapply.x.0123456789abcdef")) })
		},
		"a record that lists the object": func(victim, s scene) {
			defer s.dieAfter(func(r testbed.Request) bool { return writesTo("secrets/eksapply.")(r) })()
			_, _ = s.try(configMap("leaves, namespace: "+victim.ns, "k: v"))
			s.get(s.record())
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(stays, configMap("leaves", ""), manifest("Namespace/NS-x"+annotated("eksapply.io/prune: 'true'")))
			plant(s, newLoneScene(t))
			s.wantOutcomes(s.apply(stays), "unchanged ConfigMap/stays", "deleted ConfigMap/leaves", "deleted Namespace/NS-x")
		})
	}
}

// restoreFromBackup gives objects new uids, and a manager that knows nothing of their past.
func (s scene) restoreFromBackup(names ...string) {
	for _, name := range names {
		backup := s.get(name)
		cluster.Delete(s, backup)
		for _, field := range []string{"uid", "resourceVersion", "managedFields", "creationTimestamp"} {
			unstructured.RemoveNestedField(backup.Object, "metadata", field)
		}
		text, err := backup.MarshalJSON()
		s.must(nil, err)
		cluster.Create(s, "velero", string(text))
	}
}

func TestARestoredSetGoesOnAsBefore(t *testing.T) {
	t.Parallel()
	for name, applied := range map[string]bool{"deleted at once": false, "applied first": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(configMap("a", "k: v, dropped: x"), configMap("b", ""))
			s.patch("someone", "ConfigMap/a", `{"data": {"theirs": "t"}}`)
			s.restoreFromBackup("ConfigMap/a", "ConfigMap/b", s.record())
			if applied {
				s.apply(configMap("a", "k: v, dropped: x"), configMap("b", ""))
				s.wantOutcomes(s.apply(configMap("a", "k: v")), "updated ConfigMap/a", "deleted ConfigMap/b")
				s.wantField("ConfigMap/a", ".data", `{"k":"v","theirs":"t"}`)
			}
			s.must(s.delete(applier.DeleteOptions{KeepAdopted: true}))
			s.wantGone("ConfigMap/a", "ConfigMap/b")
		})
	}
}

func TestKeysGoWithTheirSetsAfterTheOwnerHasLeft(t *testing.T) {
	t.Parallel()
	for name, retained := range map[string]bool{"and wanted it deleted": false, "and retained it": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			b, c := s.inSet("b"), s.inSet("c")
			s.apply(configMap("shared", "a: v"))
			b.apply(configMap("shared", "b: v"))
			c.apply(configMap("shared", "c: v"))
			s.must(s.delete(applier.DeleteOptions{KeepObjects: retained}))
			s.must(b.delete(applier.DeleteOptions{}))
			s.wantField("ConfigMap/shared", ".data", `{"a":"v","c":"v"}`)
			s.must(c.delete(applier.DeleteOptions{}))
			if retained {
				s.wantField("ConfigMap/shared", ".data", `{"a":"v"}`)
			} else {
				s.wantGone("ConfigMap/shared")
			}
		})
	}
}

func TestTheLeaseIsRenewedWhileEveryRequestHangs(t *testing.T) {
	s := newScene(t)
	var bundle []string
	for i := range 40 {
		bundle = append(bundle, configMap(fmt.Sprint("c", i), ""))
	}
	renewed, plan := make(chan struct{}), s.plan(bundle...)
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		if writesTo("configmaps")(r) {
			select {
			case <-renewed:
			case <-t.Context().Done():
			}
		} else if writesTo("secrets")(r) && !strings.Contains(string(r.Body), `"data"`) {
			select {
			case <-renewed:
			default:
				close(renewed)
			}
		}
		return testbed.Fault{}
	})
	s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		return c.Apply(ctx, plan, s.options)
	}))
}
