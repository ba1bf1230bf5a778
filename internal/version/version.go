// Package version tells which build of eksapply a program is.
package version

import (
	"cmp"
	"runtime/debug"
)

// released is set by the linker, in `make release`.
var released string

// String returns the release's version, such as 1.2.0. Any other build has the one that Go recorded, or "(devel)".
func String() string {
	var recorded string
	if build, ok := debug.ReadBuildInfo(); ok {
		recorded = build.Main.Version
	}
	return cmp.Or(released, recorded, "(devel)")
}
