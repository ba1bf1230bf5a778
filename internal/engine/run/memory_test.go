package run

import (
	"slices"
	"testing"

	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/source/bundle"
)

func TestAVendoredArchiveWeighsOnceHoweverManyReleasesShareIt(t *testing.T) {
	archive := make([]byte, 80*memory.MiB)
	for name, test := range map[string]struct {
		digests []string
		fits    bool
	}{
		"one for three releases": {[]string{"a", "a", "a"}, true},
		"one each":               {[]string{"a", "b", "c"}, false},
	} {
		r := &Run{Request: Request{Plan: &bundle.Plan{}}, desired: &bundle.Plan{}}
		for _, digest := range test.digests {
			r.Plan.Objects = append(r.Plan.Objects, &bundle.Object{Release: &bundle.Release{Archive: archive, LockedDigest: digest}})
		}
		if fits := r.footprint(slices.Clip).Fits(256 * memory.MiB); fits != test.fits {
			t.Errorf("%s: fits is %t", name, fits)
		}
	}
}
