package run

import (
	"fmt"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// warnOfReleases is for whoever pipes `helm template` to an adopting apply, and expects to have left Helm.
func (c *Changes) warnOfReleases() {
	if !c.plan.Settings.Adopt {
		return
	}
	told := map[object.ID]bool{}
	for _, s := range c.steps {
		live := s.target.Live
		if live == nil || s.ownership.Origin != "" || s.target.Annotations.On(marks.Restore) || s.target.Annotations.On(marks.MustExist) {
			continue
		}
		release := ownership.ReleaseOf(live).ID()
		if release.Name != "" && !told[release] && c.plan.Find(release) == nil {
			told[release] = true
			c.warn(fmt.Sprintf("%s is only patched, like all objects of the Helm release %s/%s: to adopt the release, apply a HelmRelease of that name in their place",
				s.Ref, release.Namespace, release.Name))
		}
	}
}
