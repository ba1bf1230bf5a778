package bundle

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/eksapply/eksapply/pkg/object"
)

// Prunes returns what applier.yaml has a pass delete before it applies: the
// lists of its disabled features and then, in the base pass, the legacy list.
// What either phase holds is left out.
func (p *Plan) Prunes(phase object.Phase) []object.Entry {
	var prunes []object.Entry
	listed := map[object.ID]bool{}
	add := func(refs []object.Ref, cause string) {
		for _, ref := range refs {
			if !listed[ref.ID()] && !p.Holds(ref.ID()) {
				listed[ref.ID()] = true
				prunes = append(prunes, object.Entry{Ref: ref, Phase: phase, Outcome: object.Planned, Cause: cause})
			}
		}
	}
	for _, feature := range p.Settings.Features {
		if feature.Phase == phase && p.disables(feature) {
			add(feature.Prune, "the gate "+feature.Gate+" is off")
		}
	}
	if phase == object.Base {
		add(p.Settings.Legacy, "it is on the legacy list")
	}
	return prunes
}

func (p *Plan) disables(feature Feature) bool {
	return slices.ContainsFunc(p.Skipped, func(file object.SkippedFile) bool {
		return file.Phase == feature.Phase && slices.Contains(file.Tokens, feature.token())
	})
}

// Ungated returns the skipped files that no declared gate explains. Their
// objects may be missing by mistake.
func (p *Plan) Ungated() []object.SkippedFile {
	return slices.DeleteFunc(slices.Clone(p.Skipped), func(file object.SkippedFile) bool {
		return slices.ContainsFunc(p.Settings.Features, func(f Feature) bool { return slices.Contains(file.Tokens, f.token()) })
	})
}

// Doubt says why objects may be missing from the plan by mistake, or returns "".
func (p *Plan) Doubt() string {
	if ungated := p.Ungated(); len(ungated) > 0 {
		return ungated[0].File + " was skipped without a declared gate"
	}
	if len(p.Blank) > 0 {
		return p.Blank[0] + " is empty"
	}
	return p.doubt
}

// ChartDoubt is Doubt for the objects of charts, which no manifest file holds.
func (p *Plan) ChartDoubt() string {
	if p.blankValues == "" {
		return ""
	}
	return p.blankValues + " is empty"
}

// checkTypos warns of files and keys that found no partner, and fails where a
// mistyped key would turn a feature off and delete it.
func (p *Plan) checkTypos(r *replacer) (faults []error) {
	for _, file := range p.Ungated() {
		p.Warnings = append(p.Warnings, fmt.Sprintf(
			"%s is skipped because %s has no replacement: give it a value, or declare it as a gate in applier.yaml",
			file.File, strings.Join(file.Tokens, ", ")))
	}
	for _, name := range p.Blank {
		p.Warnings = append(p.Warnings, name+" is empty, so nothing is pruned: restore the file, remove it, or put a comment in it")
	}
	for _, key := range slices.Sorted(maps.Keys(r.mentioned)) {
		inUse := r.mentioned[key] && token.FindString(key) == key
		if gate := p.gateNear(key); gate != "" && !inUse {
			faults = append(faults, object.InvalidInput.Errorf(
				"the replacement key %q looks like a typo of %s, whose feature would be deleted: correct the key, or remove it", key, gate))
		} else if !r.mentioned[key] {
			p.Warnings = append(p.Warnings, fmt.Sprintf("no file mentions the replacement key %q", key))
		}
	}
	if p.Settings.Strict {
		for _, warning := range p.Warnings {
			faults = append(faults, object.InvalidInput.Errorf("%s (applier.yaml is strict)", warning))
		}
	}
	return faults
}

// gateNear returns the token of a disabled feature that key nearly spells, or "".
func (p *Plan) gateNear(key string) string {
	for _, feature := range p.Settings.Features {
		if nearlySpells(strings.Trim(key, "{}$ "), feature.Gate) && p.disables(feature) {
			return feature.token()
		}
	}
	return ""
}

// nearlySpells reports whether two words differ by no more than letter case and two edits.
func nearlySpells(a, b string) bool {
	const maxEdits = 2
	return max(len(a)-len(b), len(b)-len(a)) <= maxEdits && levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b)) <= maxEdits
}
