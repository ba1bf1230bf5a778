package testbed

import (
	"flag"
	"runtime/debug"
	"slices"
)

// SeedFlags defines -from and -histories. Under the race detector the seeds start
// where the others end, so that the two runs of the tests in CI play different histories.
func SeedFlags(histories uint64) (first, count *uint64) {
	var from uint64
	if build, known := debug.ReadBuildInfo(); known && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		from = histories
	}
	return flag.Uint64("from", from, "the first seed"), flag.Uint64("histories", histories, "how many random histories to play; each one's number is its seed")
}
