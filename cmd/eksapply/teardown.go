package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func teardownCommand() *cobra.Command {
	var (
		bundle  bundleFlags
		cluster clusterFlags
		asJSON  jsonFlag
		wait    waitFlag
		dryRun  bool
	)
	command := &cobra.Command{
		Use:   "teardown -f BUNDLE",
		Short: "Delete the teardown list of applier.yaml, each object gone before the next",
		RunE: func(command *cobra.Command, _ []string) error {
			settings, err := bundle.settings(command.Context())
			if err != nil {
				return err
			}
			refs, err := settings.TeardownList()
			if err != nil {
				return err
			}
			ctx := command.Context()
			if wait > 0 {
				var stop context.CancelFunc
				ctx, stop = context.WithTimeout(ctx, time.Duration(wait))
				defer stop()
			}
			var report *object.Report
			err = cluster.use(ctx, 0, func(c *applier.Cluster) (err error) {
				report, err = c.Teardown(ctx, refs, dryRun)
				return err
			})
			return printOutcome(report, err, asJSON, dryRun, func() json.RawMessage { return handler.DeleteResult(report) })
		},
	}
	bundle.addPath(command)
	cluster.add(command)
	asJSON.add(command)
	wait.add(command, "give up within this time, if it is less than 270 s")
	addDryRun(command, &dryRun)
	return command
}
