package inventory

import (
	"cmp"

	"github.com/eksapply/eksapply/pkg/object"
)

// Pin is one state of a release.
type Pin struct {
	// Version and Digest are what a locked chart, or one without an exact version, resolved to.
	Version string `json:"version,omitempty"`
	Digest  string `json:"digest,omitempty"`
	// Chart is the version that the chart itself states. It is only shown.
	Chart string `json:"chart,omitempty"`
	// Revision is Helm's, in which the rendering is stored.
	Revision int `json:"revision,omitempty"`
}

// Pins are by NAMESPACE/NAME of their releases.
type Pins map[string]Pin

func pinKey(release object.Ref) string { return release.Namespace + "/" + release.Name }

// Of returns a release's pin, or the zero one.
func (p Pins) Of(release object.Ref) Pin { return p[pinKey(release)] }

// Set gives a release its pin.
func (p Pins) Set(release object.Ref, pin Pin) { p[pinKey(release)] = pin }

func (p Pins) haveVersionsOf(others Pins) bool {
	for key, other := range others {
		if p[key].Version != other.Version || p[key].Digest != other.Digest {
			return false
		}
	}
	return true
}

// Charts returns the version of each release's chart, where that is known, by the keys of Pins.
func (r Revision) Charts() (versions map[string]string) {
	for _, state := range r.Phases {
		for key, pin := range state.Releases {
			if version := cmp.Or(pin.Chart, pin.Version); version != "" {
				if versions == nil {
					versions = map[string]string{}
				}
				versions[key] = version
			}
		}
	}
	return versions
}

// Pin notes which Helm revisions a phase of the latest revision consists of.
func (h *History) Pin(phase object.Phase, releases Pins) {
	if state, applied := h.Latest().Phases[phase]; applied {
		state.Releases = releases
		h.Latest().Phases[phase] = state
	}
}

// Pinned returns the Helm revisions of a release that a way back may need.
func (s *Stored) Pinned(release object.Ref) map[int]bool {
	pinned := map[int]bool{s.Completed.Releases.Of(release).Revision: true, s.Before.Releases.Of(release).Revision: true}
	for _, revision := range s.History.Revisions {
		for _, state := range revision.Phases {
			if state.Ending == Succeeded {
				pinned[state.Releases.Of(release).Revision] = true
			}
		}
	}
	delete(pinned, 0)
	return pinned
}
