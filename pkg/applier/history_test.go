package applier_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

var histories = flag.Uint64("histories", 20, "how many random histories TestHistories plays; each one's number is its seed")

// A piece is an object that bundles draw from. Its manifest has one of two values at path.
type piece struct {
	manifest func(value string) string
	path     string
	// lasts means that it must never be deleted, and recreated that a new value takes a new object.
	lasts, recreated bool
}

func labelled(name, rest string) piece {
	return piece{path: ".metadata.labels.value", manifest: func(value string) string {
		return manifest(name+", labels: {value: "+value+"}", rest)
	}}
}

func (p piece) lasting() piece { p.lasts = true; return p }

var pieces = map[string]piece{
	"ConfigMap/a":      labelled("ConfigMap/a", ""),
	"ConfigMap/b":      labelled("ConfigMap/b", ""),
	"ServiceAccount/c": labelled("ServiceAccount/c", ""),
	"Service/d":        labelled("Service/d", "spec: {clusterIP: None}"),
	"Deployment/e": {path: ".spec.strategy.type", manifest: func(value string) string { // to Recreate takes a PUT
		return workload("Deployment/e", "replicas: 0, strategy: {type: "+value+"},", "", "")
	}},
	"RoleBinding/f": {path: ".roleRef.name", recreated: true, manifest: func(value string) string {
		return manifest("RoleBinding/f", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+value+"}")
	}},
	"ConfigMap/borrowed":         labelled("ConfigMap/borrowed", "").lasting(),
	"Secret/password":            labelled("Secret/password"+annotated("eksapply.io/generate-keys: k"), "").lasting(),
	"PersistentVolumeClaim/data": labelled("PersistentVolumeClaim/data", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}").lasting(),
}

// A wish is what a set's bundle says of a piece.
type wish struct{ file, value string }

// A playedSet is what the test knows of one set.
type playedSet struct {
	scene
	// wishes are nil once its deletion has begun.
	wishes map[string]wish
	gateOn bool
	// held are the uids of the pieces that it has applied, and has wanted ever since.
	held map[string]string
}

func (p *playedSet) wants(name string) bool {
	wish, found := p.wishes[name]
	return found && (p.gateOn || wish.file != "gated.yaml")
}

func (p *playedSet) converge() error {
	maps.DeleteFunc(p.held, func(name, _ string) bool { return !p.wants(name) })
	if p.wishes == nil {
		_, err := p.delete(applier.DeleteOptions{})
		return err
	}
	bundle := []string{
		file("applier.yaml", "features: [{gate: GATE, phase: base, prune: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: never}]}]"),
		file("gated.yaml", "# {{GATE}}"), file("anchor.yaml", configMap("borrowed-too", "")),
	}
	for _, name := range slices.Sorted(maps.Keys(p.wishes)) {
		bundle = append(bundle, file(p.wishes[name].file, pieces[name].manifest(p.wishes[name].value)))
	}
	s := p.scene
	if p.gateOn {
		s.values = map[string]string{"{{GATE}}": "on"}
	}
	for _, s := range []scene{s, s.postHelm()} {
		report, err := s.try(bundle...)
		for _, entry := range report.Objects {
			if entry.UID != "" && entry.Outcome != object.Failed {
				p.held[entry.Kind+"/"+entry.Name] = entry.UID
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type history struct {
	scene
	random *rand.Rand
	// sets has every set there has been, and current the two that go on.
	sets    []*playedSet
	current [2]*playedSet
	// lasting is the first sight of each piece that must last.
	lasting map[string]string
}

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func (h *history) newSet() *playedSet {
	h.sets = append(h.sets, &playedSet{scene: h.inSet(fmt.Sprint(len(h.sets))), held: map[string]string{}})
	return h.sets[len(h.sets)-1]
}

func (h *history) step() {
	slot := h.random.IntN(len(h.current))
	set := h.current[slot]
	switch h.random.IntN(8) {
	case 0:
		set.wishes = nil
	case 1: // a rename: create the new set, and delete it again or the old one
		renamed := h.newSet()
		renamed.wishes, renamed.gateOn = set.wishes, set.gateOn
		if h.attempt(renamed) == nil && h.random.IntN(3) > 0 {
			h.current[slot] = renamed
		} else {
			set = renamed
		}
		set.wishes = nil
	case 2:
		set.gateOn = !set.gateOn
	default:
		set.wishes = map[string]wish{}
		for _, name := range slices.Sorted(maps.Keys(pieces)) {
			if h.random.IntN(5) < 3 {
				set.wishes[name] = wish{pick(h.random, "main.yaml", "main.yaml", "gated.yaml", "post-helm-late.yaml"), pick(h.random, "Recreate", "RollingUpdate")}
			}
		}
	}
	_ = h.attempt(set)
}

// attempt runs a set with one request spoilt. Mostly the run dies there: nothing more of it reaches the cluster.
func (h *history) attempt(set *playedSet) error {
	fault := pick(h.random, testbed.Fault{Drop: true}, testbed.Fault{Cut: true}, testbed.Fault{Cut: true},
		testbed.Fail(http.StatusInternalServerError), testbed.Fail(http.StatusForbidden))
	dies, atWrite := h.random.IntN(3) > 0, h.random.IntN(4) > 0
	at := 1 + h.random.Int64N(map[bool]int64{true: 14, false: 40}[atWrite])
	var seen atomic.Int64
	h.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		switch {
		case dies && seen.Load() >= at:
			return testbed.Fail(http.StatusForbidden)
		case (r.IsWrite() || !atWrite) && seen.Add(1) == at:
			return fault
		default:
			return testbed.Fault{}
		}
	})
	err := set.converge()
	h.Logf("%s wishes %v, gate %t; fault at %d (of writes: %t, dies: %t): %.150v", set.set, set.wishes, set.gateOn, at, atWrite, dies, err)
	if err != nil {
		set.expireLock()
	}
	h.checkNothingIsLost()
	return err
}

func (h *history) checkNothingIsLost() {
	for name, piece := range pieces {
		var uid, sight string
		if live := h.find(name); live != nil && live.GetDeletionTimestamp() == nil {
			uid, sight = string(live.GetUID()), fmt.Sprint(live.GetUID(), live.Object["data"])
		}
		if piece.lasts && h.lasting[name] == "" {
			h.lasting[name] = sight
		} else if piece.lasts && h.lasting[name] != sight {
			h.Fatalf("%s was %s, and is now %q", name, h.lasting[name], sight)
		}
		for _, set := range h.sets {
			if held := set.held[name]; held != "" && held != uid && !piece.recreated {
				h.Fatalf("%s was deleted under %s", name, set.set)
			}
		}
	}
}

// checkConverges gives each set one clean run.
func (h *history) checkConverges() {
	h.proxy.Intercept(nil)
	for _, set := range h.sets {
		h.must(nil, set.converge())
	}
	h.checkNothingIsLost()
	for name, piece := range pieces {
		var values []string
		for _, set := range h.sets {
			if set.wants(name) {
				values = append(values, set.wishes[name].value)
			}
		}
		if len(values) > 0 {
			h.wantField(name, piece.path, values[len(values)-1])
		} else if !piece.lasts {
			h.wantGone(name)
		}
	}
}

func TestHistories(t *testing.T) {
	t.Parallel()
	for seed := range *histories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := &history{scene: newScene(t), random: rand.New(rand.NewPCG(seed, 0)), lasting: map[string]string{}}
			h.connect.Grace = time.Second // so that a run outlives a fault in its first request
			h.given("helm", configMap("borrowed", "theirs: v"), configMap("borrowed-too", ""))
			h.current = [2]*playedSet{h.newSet(), h.newSet()}
			h.checkNothingIsLost()
			for range 8 {
				h.step()
			}
			h.checkConverges()

			for _, set := range h.sets {
				set.wishes = nil
			}
			h.checkConverges()
			for _, secret := range cluster.List(t, "v1", "Secret", h.ns) {
				if strings.HasPrefix(secret.GetName(), "eksapply.") {
					t.Errorf("the record %s outlived its set", secret.GetName())
				}
			}
		})
	}
}
