package bundle

import "testing"

func TestAnnotationsStandOnlyWhereTheyWork(t *testing.T) {
	on := func(apiVersion, kind, annotations string) Source {
		return oneFile(manifest(apiVersion, kind, "name: a, annotations: {"+annotations+"}", ""))
	}
	once := mustLoad(t, on("batch/v1", "Job", "eksapply.io/run: once, eksapply.io/prune: false")).Objects[0].Annotations
	always := mustLoad(t, on("batch/v1", "Job", "eksapply.io/run: Always")).Objects[0].Annotations
	wantEqual(t, []bool{once.RunsOnce(), once.RunsAlways(), always.RunsOnce(), always.RunsAlways()}, []bool{true, false, false, true})
	mustLoad(t, on("apps/v1", "DaemonSet", "eksapply.io/restart-on-change: true"))

	wantFault(t, on("batch/v1", "Job", "eksapply.io/run: true"), `must be "once" or "always"`, "a.yaml:3]")
	wantFault(t, on("batch/v1", "CronJob", "eksapply.io/run: once"), "only for Job.batch")
	wantFault(t, on("batch.volcano.sh/v1alpha1", "Job", "eksapply.io/run: once"), "no effect on a Job.batch.volcano.sh")
	wantFault(t, on("v1", "ConfigMap", "eksapply.io/restart-on-change: true"), "only for Deployment.apps")
	wantFault(t, on("apps/v1", "Deployment", "eksapply.io/restart-on-change: always"), `must be "true" or "false"`)
	wantFault(t, on("batch/v1", "Job", "eksapply.io/runs: once"), "typo of eksapply.io/run")
	wantFault(t, on("batch/v1", "Job", "eksapply.io/prunr: false"), "typo of eksapply.io/prune")
	wantFault(t, oneFile(manifest("apps/v1", "Deployment", "name: a", "spec: {template: {metadata: {annotations: {eksapply.io/restart-on-change: true}}}}")),
		"no effect in a template", "a.yaml:4]")
}
