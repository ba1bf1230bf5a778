package handler

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/eksapply/eksapply/pkg/object"
)

// These match a field's name in lower case, without dashes and underscores.
var (
	namesManifests = regexp.MustCompile(
		`^((manifest|yaml|bundle|kustomization)s?(url|uri|file|path|dir|body|text|bucket|key|location)?s?|s3(url|uri|bucket|key)|uri|(apply|restore)patchjson)$`)
	namesChart = regexp.MustCompile(`^(helm)?(chart(name|url|asseturl)?|values|valueyaml|repo|repository|release|releasename)$`)
	// Callers add such a field only to make a request differ from the last.
	forcesRun = regexp.MustCompile(`timestamp$|nonce$|trigger$|^force(update|deploy|redeploy)$`)
)

func plainName(name string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
}

// judgeUnknown refuses an unknown field that means other manifests than the
// packaged ones, and leaves warnings in r about the rest.
func (r *request) judgeUnknown(names []string, given fields, known targets) error {
	const mostWarnings = 20
	for _, name := range names {
		if known["Kustomize"] != nil && given.has(name) && meansOtherSource(plainName(name), given) && known.nearest(name) == "Kustomize" {
			return object.InvalidInput.Errorf("the field %q is unknown: did you mean Kustomize?", name)
		}
		if known["Url"] != nil && given.has(name) && meansOtherSource(plainName(name), given) {
			return object.InvalidInput.Errorf(
				"the field %q is unknown, and the packaged bundle would be used in its place: give Manifest or Url, or remove the field", name)
		}
		if forcesRun.MatchString(plainName(name)) || len(r.warnings) == mostWarnings {
			continue
		}
		warning := fmt.Sprintf("the field %q is unknown, and was ignored", name)
		if meant := known.nearest(name); meant != "" {
			warning += ": did you mean " + meant + "?"
		}
		r.warnings = append(r.warnings, warning)
	}
	return nil
}

func meansOtherSource(name string, given fields) bool {
	action := given.text("Action")
	if given.has("Manifest") || given.has("Url") || action == "delete_manifests" && given.has("SetName") {
		return false
	}
	// A state machine hands the fields of its Helm step to every other, and names the phase of each apply.
	appliesAlone := action == "" || action == "apply_manifests" && !given.has("PostHelm")
	return namesManifests.MatchString(name) || appliesAlone && namesChart.MatchString(name)
}

// nearest returns the field that name misspells, shortens or lengthens, or "".
func (t targets) nearest(name string) (meant string) {
	const maxEdits, minPart = 2, 4
	name = plainName(name)
	if name == "timeout" || name == "timeoutseconds" {
		name = "waitseconds"
	}
	if strings.HasPrefix(name, "kustomi") || name == "overlay" {
		name = "kustomize"
	}
	fewest := 0
	for _, field := range slices.Sorted(maps.Keys(t)) {
		plain := plainName(field)
		edits := levenshtein.ComputeDistance(name, plain)
		isPart := min(len(name), len(plain)) >= minPart && (strings.Contains(plain, name) || strings.HasPrefix(name, plain))
		if (isPart || edits <= min(maxEdits, len(plain)/3)) && (meant == "" || edits < fewest) {
			meant, fewest = field, edits
		}
	}
	return meant
}

// warned puts the request's own warnings first in its report, since a long list is cut short.
func (r *request) warned(report *object.Report) *object.Report {
	report.Warnings = slices.Concat(r.warnings, report.Warnings)
	return report
}

// withWarnings makes them the reason, which is all that CloudFormation shows of an answer.
func (r response) withWarnings(report *object.Report) response {
	if len(report.Warnings) > 0 {
		r.Reason = strings.Join(report.Warnings, "; ")
	}
	return r
}
