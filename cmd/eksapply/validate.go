package main

import (
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func validateCommand() *cobra.Command {
	var (
		bundle  bundleFlags
		cluster clusterFlags
		asJSON  jsonFlag
		wait    waitFlag
	)
	command := &cobra.Command{
		Use:   "validate -f BUNDLE",
		Short: "Check that the objects of both phases exist and are ready",
		RunE: func(command *cobra.Command, _ []string) error {
			plan, err := bundle.plan(command)
			if err != nil {
				return err
			}
			var report *object.Report
			err = cluster.use(command.Context(), 0, func(c *applier.Cluster) (err error) {
				if plan, err = bundle.resolve(command.Context(), c, plan, cluster.progress); err != nil {
					return err
				}
				report, err = c.Validate(command.Context(), plan, time.Duration(wait))
				return err
			})
			return printOutcome(report, err, asJSON, false, func() json.RawMessage { return handler.ValidateResult(report) })
		},
	}
	bundle.add(command)
	cluster.add(command)
	asJSON.add(command)
	wait.add(command, "wait this long for the objects to be ready")
	return command
}
