package handler

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file logs metrics in CloudWatch's embedded format, which takes no right and no request.

const metricNamespace = "eksapply"

type metric struct {
	Name, Unit string
	value      int64
}

type dimension struct{ name, value string }

type metricDirective struct {
	Namespace  string
	Dimensions [][]string
	Metrics    []metric
}

type metricMetadata struct {
	Timestamp         int64
	CloudWatchMetrics []metricDirective
}

func count(name string, value int) metric { return metric{name, "Count", int64(value)} }

func (call *invocation) logMetrics(dimensions []dimension, metrics ...metric) {
	var names []string
	var attributes []any
	for _, d := range dimensions {
		names, attributes = append(names, d.name), append(attributes, d.name, d.value)
	}
	for _, m := range metrics {
		attributes = append(attributes, m.Name, m.value)
	}
	metadata := metricMetadata{time.Now().UnixMilli(), []metricDirective{{metricNamespace, [][]string{names}, metrics}}}
	// Lambda filters by the same level as the logger, and an alarm must not depend on either.
	level, ctx := slog.LevelInfo, context.Background()
	for level <= slog.LevelError && !call.log.Enabled(ctx, level) {
		level += slog.LevelWarn - slog.LevelInfo
	}
	call.log.Log(ctx, level, "metrics", append(attributes, "_aws", metadata)...)
}

// note logs a report's warnings, and keeps it for the run's metrics.
func (call *invocation) note(report *object.Report) {
	call.logWarnings(report)
	call.report.Store(report)
}

// measureRun counts a run that has ended. action must be one of ours: each value of a dimension is billed as a metric.
func (call *invocation) measureRun(cluster, action string, began time.Time, err error) {
	if cluster == "" {
		return
	}
	failed, changed, pruned := 0, 0, 0
	if err != nil {
		failed = 1
	}
	if report := call.report.Load(); report != nil {
		changed = len(slices.DeleteFunc(slices.Clone(report.Objects), func(e object.Entry) bool { return !e.Outcome.IsChange() }))
		pruned = len(object.Having(report.Removals, object.Deleted))
	}
	call.logMetrics([]dimension{{"ClusterName", clip(cluster, 100)}, {"Action", action}},
		count("Failed", failed), count("Changed", changed), count("Pruned", pruned), metric{"Duration", "Milliseconds", time.Since(began).Milliseconds()})
}

func (call *invocation) measureDrift(r *request, report *applier.DriftReport) {
	dimensions := []dimension{{"ClusterName", r.cluster.Name}}
	if r.setName != "" { // so that one clean set does not clear the cluster's alarm
		dimensions = append(dimensions, dimension{"SetName", clip(r.setName, 256)})
	}
	call.logMetrics(dimensions, count("DriftedObjects", len(report.Remaining)), count("UncheckedSets", len(report.Failures)))
}

// measureResource counts a stack's request.
func (call *invocation) measureResource(event fields, began time.Time, err error) {
	if call.checkStackEvent(event) == nil {
		cluster := event.object("ResourceProperties").text("ClusterName")
		if cluster == "" {
			cluster = call.config.ClusterName
		}
		call.measureRun(cluster, event.text("RequestType"), began, err)
	}
}
