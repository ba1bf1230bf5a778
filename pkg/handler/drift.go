package handler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func (r *request) driftTargets() targets {
	return targets{
		"ClusterName": &r.cluster.Name, "Region": &r.cluster.Region, "RoleArn": &r.cluster.RoleARN,
		"SetName": &r.setName, "RecordNamespace": &r.recordNamespace, "Mend": &r.mend, "DryRun": &r.dryRun,
	}
}

func (call *invocation) checkDrift(ctx context.Context, r *request) (ending, error) {
	set, err := call.namedSet(ctx, r)
	if err != nil {
		return ending{}, err
	}
	cluster, err := call.connect(ctx, r)
	if err != nil {
		return ending{}, err
	}
	defer cluster.Close()
	set.Name = r.setName
	if set.Name != "" {
		found, err := cluster.FindSet(ctx, set)
		if err != nil {
			return ending{}, err
		}
		set = found.Set
	}
	report, err := cluster.Drift(ctx, set, applier.DriftOptions{Mend: r.mend && !r.dryRun, Secrets: call.secrets, Caller: r.origin(ctx).Caller})
	if err != nil {
		return ending{}, err
	}
	report.Warnings = append(report.Warnings, r.warnings...)
	for _, what := range report.Unchecked { // nobody reads a scheduled check, so the alarm must hear of it
		report.Failures = append(report.Failures, errors.New("not compared: "+what))
	}
	report.Unchecked = nil
	call.logDrift(report)
	call.measureDrift(r, report)
	return ending{DriftResult(report), fmt.Sprintf("drifted=%d checked=%d unchecked=%d", len(report.Drifted), report.Checked, len(report.Failures))}, nil
}

// logDrift is all that a scheduled check leaves, since nobody reads its result.
func (call *invocation) logDrift(report *applier.DriftReport) {
	for _, drift := range report.Drifted {
		call.log.Warn("drifted", "drift", json.RawMessage(encode(asDrifted(drift, report))))
	}
	for _, warning := range report.Warnings {
		call.log.Warn(warning)
	}
	if err := errors.Join(report.Failures...); err != nil {
		call.log.Error("some sets were not checked, or not mended", "cause", err.Error())
	}
}

type driftResult struct {
	DriftedCount, MendedCount, CheckedCount int
	Drifted                                 []driftedResource
	Unchecked, Warnings                     []string
	Truncated                               bool
}

type driftedResource struct {
	resource
	Set     string         `json:"set"`
	Release string         `json:"release,omitempty"`
	Deleted bool           `json:"deleted,omitempty"`
	Mended  bool           `json:"mended,omitempty"`
	Fields  []driftedField `json:"fields"`
}

type driftedField struct {
	Path   string             `json:"path"`
	Change object.FieldChange `json:"change"`
	By     string             `json:"by,omitempty"`
}

func asDrifted(drift object.Drift, report *applier.DriftReport) driftedResource {
	const mostFields = 50
	drifted := driftedResource{resource: asPlanned(object.Entry{Ref: drift.Ref}), Set: drift.Set, Deleted: drift.Deleted, Mended: report.IsMended(drift), Fields: []driftedField{}}
	drifted.Reason = clipped(drift.Cause)
	if drift.Release.Name != "" {
		drifted.Release = drift.Release.Namespace + "/" + drift.Release.Name
	}
	for _, field := range drift.Fields[:min(len(drift.Fields), mostFields)] {
		drifted.Fields = append(drifted.Fields, driftedField{clipped(field.Path), field.Change, field.By})
	}
	if more := len(drift.Fields) - mostFields; more > 0 {
		drifted.Reason = fmt.Sprintf("%d more fields have drifted", more)
	}
	return drifted
}

// DriftResult returns the result of check_drift.
func DriftResult(report *applier.DriftReport) json.RawMessage {
	mended := len(slices.DeleteFunc(slices.Clone(report.Drifted), func(drift object.Drift) bool { return !report.IsMended(drift) }))
	return fitResult(func(c *cutter) any {
		result := driftResult{
			DriftedCount: len(report.Drifted), MendedCount: mended, CheckedCount: report.Checked,
			Drifted:   cut(c, report.Drifted, func(drift object.Drift) driftedResource { return asDrifted(drift, report) }),
			Unchecked: append(cut(c, report.Failures, func(err error) string { return clipped(err.Error()) }), cut(c, report.Unchecked, clipped)...),
			Warnings:  cut(c, report.Warnings, clipped),
		}
		result.Truncated = c.truncated
		return result
	})
}
