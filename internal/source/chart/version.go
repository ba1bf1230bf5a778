package chart

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/agnivade/levenshtein"

	"github.com/eksapply/eksapply/pkg/object"
)

// isFullVersion is false for 1.2, which is a range.
func isFullVersion(text string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	return err == nil
}

// ErrBadVersion is the fault of a Source's Version.
var ErrBadVersion = errors.New("is neither a version, such as 1.2.3, nor a range, such as ~1.2")

func parseRange(text string) (*semver.Constraints, error) {
	if text == "" {
		text = "*"
	}
	wanted, err := semver.NewConstraint(text)
	if err != nil {
		return nil, fmt.Errorf("version %q %w", text, ErrBadVersion)
	}
	return wanted, nil
}

// pick chooses as Helm does: the version that is spelt as wanted, or else the
// highest in the range. A prerelease is in a range only if the range names one.
func pick(offered []string, wanted string) (string, bool) {
	if wanted != "" && slices.Contains(offered, wanted) {
		return wanted, true
	}
	if inRange, err := parseRange(wanted); err == nil {
		for _, version := range newestFirst(offered) {
			if inRange.Check(version) {
				return version.Original(), true
			}
		}
	}
	return "", false
}

func newestFirst(texts []string) (versions []*semver.Version) {
	for _, text := range texts {
		if version, err := semver.NewVersion(text); err == nil {
			versions = append(versions, version)
		}
	}
	slices.SortStableFunc(versions, func(a, b *semver.Version) int { return b.Compare(a) })
	return versions
}

const suggestions = 4

var firstNumber = regexp.MustCompile(`\d+(\.\d+){0,2}`)

// ErrNoSuchVersion is in the error of a chart that has only others.
var ErrNoSuchVersion = errors.New("has no version")

// noSuchVersion names the versions on either side of the one that was wanted.
func noSuchVersion(chart, wanted string, offered []string) error {
	versions := newestFirst(offered)
	if len(versions) == 0 {
		return object.InvalidInput.Errorf("%s has no versions: check its name", chart)
	}
	from := 0
	if target, err := semver.NewVersion(firstNumber.FindString(wanted)); err == nil {
		at, _ := slices.BinarySearchFunc(versions, target, func(v, target *semver.Version) int { return target.Compare(v) })
		from = max(0, min(at-suggestions/2, len(versions)-suggestions))
	}
	var near []string
	for _, version := range versions[from:min(from+suggestions, len(versions))] {
		near = append(near, version.Original())
	}
	if wanted == "" {
		return object.InvalidInput.Errorf("%s has only prereleases: set version to one, such as %s", chart, near[0])
	}
	return object.InvalidInput.Errorf("%s %w %s: set version to one that it has, such as %s", chart, ErrNoSuchVersion, wanted, strings.Join(near, ", "))
}

// noSuchChart names the charts that are spelt most like the one that was wanted.
func noSuchChart(repository, wanted string, offered []string) error {
	if len(offered) == 0 {
		return object.InvalidInput.Errorf("the repository %s has no charts: check its address", repository)
	}
	edits := map[string]int{}
	for _, name := range offered {
		// One who is used to the helm command may write REPOSITORY/NAME.
		if !strings.HasSuffix(wanted, "/"+name) {
			edits[name] = levenshtein.ComputeDistance(name, strings.ToLower(wanted))
		}
	}
	near := slices.SortedStableFunc(slices.Values(offered), func(a, b string) int { return edits[a] - edits[b] })
	return object.InvalidInput.Errorf("the repository %s has no chart %q: set chart to one that it has, such as %s",
		repository, wanted, strings.Join(near[:min(suggestions, len(near))], ", "))
}
