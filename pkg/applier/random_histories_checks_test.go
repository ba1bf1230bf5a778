package applier_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// A snapshot holds the pieces that exist.
type snapshot map[string]*unstructured.Unstructured

func (h *history) look() snapshot {
	seen := snapshot{}
	for name := range pieces {
		if live := h.find(name); live != nil && live.GetDeletionTimestamp() == nil {
			seen[name] = live
		}
	}
	return seen
}

func (h *history) logWritesTo(name string) {
	kind, name, _ := strings.Cut(name, "/")
	for _, r := range h.writes() {
		if !isDryRun(r) && strings.HasSuffix(r.Path, strings.ToLower(kind)+"s/"+name) {
			h.Logf("%s %s", r, r.Body)
		}
	}
}

// content is what a user would call an object's state. It is nil for one that does not exist.
func content(live *unstructured.Unstructured) map[string]any {
	if live == nil {
		return nil
	}
	fields := maps.Clone(live.Object)
	delete(fields, "status")
	fields["metadata"] = live.GetLabels()
	return fields
}

// checkNothingIsLost holds at every moment, however a run ended.
func (h *history) checkNothingIsLost() {
	h.Helper()
	now := h.look()
	for name, piece := range pieces {
		live, uid := now[name], ""
		if live != nil {
			uid = string(live.GetUID())
		}
		if piece.lasts {
			h.checkLasts(name, piece, live)
		}
		for _, set := range h.sets {
			held, holds := set.held[name]
			switch {
			case !holds || piece.recreated:
			case held.uid != uid:
				h.Fatalf("%s was deleted under %s", name, set.set)
			case held.key != "" && h.pick(live, ".data."+held.key) == "":
				h.Fatalf("%s lost the key %s of %s", name, held.key, set.set)
			case held.key == "" && h.pick(live, piece.path) == "":
				h.Fatalf("%s lost the field %s of %s", name, piece.path, set.set)
			}
		}
	}
}

// checkLasts wants the same object, with every field that no set ever named and a value in those that sets overwrite.
func (h *history) checkLasts(name string, piece piece, live *unstructured.Unstructured) {
	h.Helper()
	var sight string
	if live != nil {
		sight = fmt.Sprint(live.GetUID(), h.pick(live, ".data.k"))
	}
	if live != nil && piece.isForeign() {
		sight += fmt.Sprint(h.pick(live, piece.unnamed), ", has a value: ", h.pick(live, piece.overwritten) != "")
	}
	if h.lasting[name] == "" {
		h.lasting[name] = sight
	} else if h.lasting[name] != sight {
		h.logWritesTo(name)
		h.Fatalf("%s was %s, and is now %q", name, h.lasting[name], sight)
	}
}

// An undone request is one of a stack that was then rolled back.
type undone struct {
	before    snapshot
	wishes    map[string]wish
	removals  []object.Entry
	fellShort bool
	// due are the pieces that no set wanted, and that a deletion which was cut short had yet to take.
	due map[string]bool
}

func (h *history) beginRequest(wishes map[string]wish) undone {
	request := undone{before: h.look(), wishes: wishes, due: map[string]bool{}}
	for name, piece := range pieces {
		held := slices.ContainsFunc(h.sets, func(set *playedSet) bool { _, holds := set.held[name]; return holds })
		request.due[name] = !held && !piece.lasts && slices.ContainsFunc(h.sets, func(set *playedSet) bool { return set.unfinished })
	}
	return request
}

func outcomeIn(removals []object.Entry, name string) object.Outcome {
	for _, entry := range removals {
		if entry.Kind+"/"+entry.Name == name {
			return entry.Outcome
		}
	}
	return ""
}

// checkWentBack wants the cluster as it was, save for what the rollback reported as kept and had no way to undo.
func (h *history) checkWentBack(set *playedSet, request undone) {
	h.Helper()
	now := h.look()
	for name, piece := range pieces {
		was := request.before[name]
		undoable := was != nil && (h.isOwnedByAnother(name, was, set) || piece.isForeign() && (request.fellShort || request.wishes[name].restore))
		switch {
		case outcomeIn(set.removals, name) == object.Kept && !undoable:
		case request.due[name] && now[name] == nil:
		case outcomeIn(request.removals, name) != "": // the request itself let it go, and with it what earlier sets had left there
			h.get(name)
		default:
			if diff := cmp.Diff(content(was), content(now[name])); diff != "" {
				h.logWritesTo(name)
				h.Fatalf("after the rollback of %s, %s is not as it was (-before +now):\n%s", set.set, name, diff)
			}
		}
	}
}

// isOwnedByAnother also counts the heir of a rename, which the object's marks do not name yet.
func (h *history) isOwnedByAnother(name string, live *unstructured.Unstructured, set *playedSet) bool {
	return slices.ContainsFunc(h.sets, func(other *playedSet) bool {
		_, holds := other.held[name]
		holder := live.GetAnnotations()["eksapply.io/set"]
		return other != set && holds && (holder == inventory.Set{Name: other.set, Namespace: h.ns}.Key() || holder != "" && !pieces[name].takesKeys)
	})
}

func (h *history) checkUnchanged(before snapshot, by string) {
	h.Helper()
	now := h.look()
	for name := range pieces {
		if diff := cmp.Diff(content(before[name]), content(now[name])); diff != "" {
			h.Fatalf("%s changed %s (-before +now):\n%s", by, name, diff)
		}
	}
}

// checkConverges gives each set one clean run, and wants the last wish for each piece, and no orphan.
func (h *history) checkConverges() {
	h.Helper()
	for _, leaving := range []bool{true, false} {
		for _, set := range h.sets {
			if (set.wishes == nil) == leaving {
				h.clean(set)
			}
		}
	}
	for name, piece := range pieces {
		var wanted bool
		var value string
		for _, set := range h.sets {
			wanted = wanted || set.wants(name)
			if set.wants(name) && set.wishes[name].key == "" {
				value = set.wishes[name].value
			}
		}
		if value != "" {
			h.wantField(name, piece.path, value)
		} else if !wanted && !piece.lasts && piece.given == "" && !h.retained[name] && h.find(name) != nil {
			h.logWritesTo(name)
			h.Fatalf("%s is an orphan", name)
		}
	}
}

func (h *history) checkNoRecordIsLeft() {
	for _, secret := range cluster.List(h, "v1", "Secret", h.ns) {
		if strings.HasPrefix(secret.GetName(), "eksapply.") {
			h.Errorf("the record %s outlived its set", secret.GetName())
		}
	}
}
