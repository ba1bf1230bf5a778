package applier_test

import (
	"crypto/rand"
	"maps"
	"slices"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// A playedSet is what a history knows of one set.
type playedSet struct {
	scene
	// ofStack means that CloudFormation drives it, and not tasks.
	ofStack bool
	// wishes are nil once its deletion has begun.
	wishes              map[string]wish
	gateOn, keepObjects bool
	// doomed makes a run fail after it has applied everything.
	failing bool

	// held are the pieces that it has applied, and has wanted in the same form ever since.
	held map[string]holding
	// removals are what its last run let go of.
	removals []object.Entry
	// unfinished means that its last run failed, and so may have left something to prune.
	unfinished bool
	// fellShort means that its last run failed in its work, and not only in hearing that the result was recorded.
	fellShort bool
	// requests deliver again those of its requests that reached the record, oldest first.
	requests []func()
}

type holding struct{ uid, key string }

func (p *playedSet) wants(name string) bool {
	wish, found := p.wishes[name]
	return found && (p.gateOn || wish.file != "gated.yaml")
}

func (p *playedSet) bundle() []string {
	bundle := []string{
		file("applier.yaml", "features: [{gate: GATE, phase: base, prune: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: never}]}]"),
		file("gated.yaml", "# {{GATE}}"), file("anchor.yaml", configMap("borrowed", "")),
	}
	for _, name := range slices.Sorted(maps.Keys(p.wishes)) {
		bundle = append(bundle, file(p.wishes[name].file, p.wishes[name].manifest(name)))
	}
	return bundle
}

// converge sends the set's caller's requests for its wishes.
func (p *playedSet) converge() (err error) {
	defer func() { p.unfinished = err != nil }()
	maps.DeleteFunc(p.held, func(name string, held holding) bool { return !p.wants(name) || p.wishes[name].key != held.key })
	p.removals = nil
	if p.wishes == nil {
		options := applier.DeleteOptions{KeepObjects: p.keepObjects}
		if p.ofStack {
			options.KeepAdopted, options.Owner, options.RequestID = true, p.set, rand.Text()
		}
		report, err := p.delete(options)
		p.removals = report.Removals
		if p.ofStack && err == nil && len(report.Warnings) == 0 {
			p.requests = append(p.requests, func() { _, _ = p.delete(options) })
		}
		return err
	}
	s, bundle := p.scene, p.bundle()
	if p.gateOn {
		s.values = map[string]string{"{{GATE}}": "on"}
	}
	if p.failing {
		s = s.failing()
	}
	passes := []scene{s, s.postHelm()}
	if p.ofStack {
		passes = []scene{s.request(rand.Text())}
	}
	for _, s := range passes {
		report, err := s.try(bundle...)
		p.removals = append(p.removals, report.Removals...)
		p.fellShort = p.failing || len(object.Having(report.Objects, object.Failed)) > 0
		for _, entry := range report.Objects {
			if name := entry.Kind + "/" + entry.Name; entry.UID != "" && entry.Outcome != object.Failed {
				p.held[name] = holding{entry.UID, p.wishes[name].key}
			}
		}
		if p.ofStack && slices.ContainsFunc(report.Objects, func(e object.Entry) bool { return e.Outcome.IsChange() }) {
			p.requests = append(p.requests, func() { _, _ = s.try(bundle...) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// doomed returns a scene whose runs apply everything and then fail, as a failed wait does.
func (s scene) failing() scene {
	s.options.Outputs = map[string]applier.Output{"never": {Kind: "ConfigMap", Name: "never", JSONPath: ".data.k"}}
	return s
}
