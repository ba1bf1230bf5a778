package handler

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/pkg/object"
)

const clusterScope = "<cluster>"

// resource is an object in a result.
type resource struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Namespace  string         `json:"namespace"`
	Name       string         `json:"name"`
	SourceFile string         `json:"sourceFile,omitempty"`
	Phase      object.Phase   `json:"phase,omitempty"`
	Outcome    object.Outcome `json:"outcome,omitempty"`
	Reason     string         `json:"reason,omitempty"`
	// These two are those of a release's chart.
	Version         string `json:"version,omitempty"`
	PreviousVersion string `json:"previousVersion,omitempty"`
}

func asPlanned(e object.Entry) resource {
	return resource{APIVersion: e.APIVersion, Kind: e.Kind, Namespace: cmp.Or(e.Namespace, clusterScope), Name: e.Name, SourceFile: e.File, Phase: e.Phase, Version: e.Version}
}

func asChange(e object.Entry) resource {
	change := asPlanned(object.Entry{Ref: e.Ref, Version: e.Version})
	change.Outcome, change.Reason, change.PreviousVersion = e.Outcome, clipped(e.Cause), e.PreviousVersion
	return change
}

// applyCounts and applyTexts are what CloudFormation's Data shares with a task's result.
type applyCounts struct {
	AppliedCount, ExpectedCount, FailedCount, SkippedCount, PrunedCount int
	CreatedCount, UpdatedCount, ReplacedCount, UnchangedCount           int
}

// applyTexts are lists joined by commas, or "None".
type applyTexts struct {
	Failed, Skipped, Pruned, PruneFailures string
	// These two belong to the base pass alone.
	RestartedDeployments string `json:",omitempty"`
	CredentialWarnings   string `json:",omitempty"`
}

type applyResult struct {
	applyCounts
	applyTexts
	ExpectedResources, Changes, Kept []resource
	Warnings                         []string
	Outputs                          map[string]string
	Revision, RolledBackTo           int `json:",omitempty"`
	Truncated                        bool
}

func countApply(report *object.Report, phase object.Phase) applyCounts {
	count := map[object.Outcome]int{} // Having would copy the entries, for each size that fitResult tries
	for _, entry := range report.Objects {
		count[entry.Outcome]++
	}
	return applyCounts{
		AppliedCount:   len(report.Objects) - count[object.Failed],
		ExpectedCount:  len(report.Objects),
		FailedCount:    count[object.Failed] + len(object.Having(report.Removals, object.Failed)),
		SkippedCount:   len(skippedIn(report, phase)),
		PrunedCount:    len(object.Having(report.Removals, object.Deleted)),
		CreatedCount:   count[object.Created],
		UpdatedCount:   count[object.Updated],
		ReplacedCount:  count[object.Replaced] + count[object.Recreated],
		UnchangedCount: count[object.Unchanged],
	}
}

func describeApply(c *cutter, report *object.Report, phase object.Phase) applyTexts {
	join := func(items []string) string { return cmp.Or(strings.Join(items, ","), "None") }
	inFile := func(e object.Entry) string { return e.File + ":" + e.Kind + "/" + e.Name }
	inCluster := func(e object.Entry) string {
		return e.APIVersion + "/" + e.Kind + "/" + cmp.Or(e.Namespace, clusterScope) + "/" + e.Name
	}
	texts := applyTexts{
		Failed:        join(cut(c, object.Having(report.Objects, object.Failed), inFile)),
		Skipped:       join(cut(c, skippedIn(report, phase), clipped)),
		Pruned:        join(cut(c, object.Having(report.Removals, object.Deleted), inCluster)),
		PruneFailures: join(cut(c, object.Having(report.Removals, object.Failed), inCluster)),
	}
	if phase == object.Base {
		texts.RestartedDeployments = join(cut(c, report.Restarts, func(e object.Entry) string { return e.Name }))
		texts.CredentialWarnings = join(cut(c, report.CredentialWarnings, clipped))
	}
	return texts
}

func skippedIn(report *object.Report, phase object.Phase) (skipped []string) {
	for _, file := range report.Skipped {
		if file.Phase == phase {
			skipped = append(skipped, file.File+":unreplaced-placeholders")
		}
	}
	if phase == object.Base {
		for _, file := range report.Deferred {
			skipped = append(skipped, file+":deferred-to-post-helm")
		}
	}
	slices.Sort(skipped)
	return skipped
}

// ApplyResult returns the result of apply_manifests for a report of one phase.
func ApplyResult(report *object.Report, phase object.Phase) json.RawMessage {
	// Deletions come first, so that they are the last to be cut.
	changes := slices.DeleteFunc(slices.Concat(report.Removals, report.Objects), func(e object.Entry) bool { return !e.Outcome.IsChange() })
	return fitResult(func(c *cutter) any {
		result := applyResult{
			applyCounts:       countApply(report, phase),
			applyTexts:        describeApply(c, report, phase),
			ExpectedResources: cut(c, report.Objects, asPlanned),
			Changes:           cut(c, changes, asChange),
			Kept:              cut(c, object.Having(report.Removals, object.Kept), asChange),
			Warnings:          cut(c, report.Warnings, clipped),
			Outputs:           map[string]string{},
			Revision:          report.Revision, RolledBackTo: report.RolledBackTo,
		}
		maps.Copy(result.Outputs, report.Outputs)
		result.Truncated = c.truncated
		return result
	})
}

type phaseCounts struct {
	ExpectedCount, ValidatedCount int
}

type validationResult struct {
	Status          string `json:"status"`
	DeploymentToken json.RawMessage
	phaseCounts
	BaseExpectedCount, BaseValidatedCount         int
	PostHelmExpectedCount, PostHelmValidatedCount int
	PhaseCounts                                   map[object.Phase]phaseCounts
	ExpectedResources, ValidatedResources         []resource
	Warnings                                      []string
	Unchecked                                     []string `json:",omitempty"`
	Truncated                                     bool
}

// ValidateResult returns the result of validate_manifests for a report in which all is ready.
func ValidateResult(report *object.Report) json.RawMessage { return validateResult(report, nil) }

func validateResult(report *object.Report, deploymentToken json.RawMessage) []byte {
	validated := object.Having(report.Objects, object.Ready)
	inPhase := func(phase object.Phase) phaseCounts {
		count := func(entries []object.Entry) int {
			return len(slices.DeleteFunc(slices.Clone(entries), func(e object.Entry) bool { return e.Phase != phase }))
		}
		return phaseCounts{count(report.Objects), count(validated)}
	}
	base, postHelm := inPhase(object.Base), inPhase(object.PostHelm)
	return fitResult(func(c *cutter) any {
		result := validationResult{
			Status:            "validated",
			DeploymentToken:   deploymentToken,
			phaseCounts:       phaseCounts{len(report.Objects), len(validated)},
			BaseExpectedCount: base.ExpectedCount, BaseValidatedCount: base.ValidatedCount,
			PostHelmExpectedCount: postHelm.ExpectedCount, PostHelmValidatedCount: postHelm.ValidatedCount,
			PhaseCounts:        map[object.Phase]phaseCounts{object.Base: base, object.PostHelm: postHelm},
			ExpectedResources:  cut(c, report.Objects, asPlanned),
			ValidatedResources: cut(c, validated, asPlanned),
			Unchecked:          cut(c, report.Unchecked, clipped),
			Warnings:           cut(c, report.Warnings, clipped),
		}
		result.Truncated = c.truncated
		return result
	})
}

type deletionResult struct {
	Status       string `json:"status"`
	DeletedCount int
	Deleted      []string
	Kept         []resource
	Warnings     []string
	Truncated    bool
}

// DeleteResult returns the result of delete_gateway_resources and of delete_manifests.
func DeleteResult(report *object.Report) json.RawMessage {
	gone := object.Having(report.Removals, object.Deleted, object.Absent)
	label := func(e object.Entry) string {
		name := strings.Replace(e.String(), " ", "/", 1)
		if e.Outcome == object.Absent {
			return name + ":already-absent"
		}
		return name
	}
	return fitResult(func(c *cutter) any {
		result := deletionResult{
			Status:       "deleted",
			DeletedCount: len(gone),
			Deleted:      cut(c, gone, label),
			Kept:         cut(c, object.Having(report.Removals, object.Kept), asChange),
			Warnings:     cut(c, report.Warnings, clipped),
		}
		result.Truncated = c.truncated
		return result
	})
}
