package run

import (
	"fmt"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// warnOfReleases is for whoever pipes `helm template` to an adopting apply, and expects to have left Helm.
func (r *Run) warnOfReleases() {
	if !r.desired.Settings.Adopt {
		return
	}
	told := map[object.ID]bool{}
	for _, s := range r.listed {
		live := s.target.Live
		if live == nil || s.ownership.Origin != "" || s.target.Annotations.On(marks.Restore) || s.target.Annotations.On(marks.MustExist) {
			continue
		}
		release := live.Marks().Owner().Release.ID()
		if live.Annotations[marks.ReleaseName] != "" && !told[release] && r.desired.Find(release) == nil {
			told[release] = true
			r.warn(fmt.Sprintf("%s is only patched, like all objects of the Helm release %s/%s: to adopt the release, apply a HelmRelease of that name in their place",
				s.Ref, release.Namespace, release.Name))
		}
	}
}
