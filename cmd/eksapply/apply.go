package main

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func applyCommand() *cobra.Command {
	var (
		bundle  bundleFlags
		cluster clusterFlags
		asJSON  jsonFlag
		wait    waitFlag
		dryRun  bool
	)
	command := &cobra.Command{
		Use:   "apply -f BUNDLE",
		Short: "Apply one phase of a bundle, and prune what has left it",
		RunE: func(command *cobra.Command, _ []string) error {
			plan, err := bundle.plan(command)
			if err != nil {
				return err
			}
			var report *object.Report
			err = cluster.use(command.Context(), sizeOf(plan, bundle.phase()), func(c *applier.Cluster) (err error) {
				report, err = c.Apply(command.Context(), plan, applier.ApplyOptions{Phase: bundle.phase(), DryRun: dryRun, Wait: time.Duration(wait)})
				return err
			})
			return printOutcome(report, err, asJSON, dryRun, func() json.RawMessage { return handler.ApplyResult(report, bundle.phase()) })
		},
	}
	bundle.addForPass(command)
	cluster.add(command)
	asJSON.add(command)
	wait.add(command, "wait this long for the objects to be ready")
	addDryRun(command, &dryRun)
	return command
}

func sizeOf(plan *applier.Plan, phase object.Phase) int {
	return len(slices.DeleteFunc(plan.Report().Objects, func(entry object.Entry) bool { return entry.Phase != phase }))
}
