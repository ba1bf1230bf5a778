package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func applyCommand() *cobra.Command {
	var (
		bundle            bundleFlags
		cluster           clusterFlags
		asJSON            jsonFlag
		wait              waitFlag
		dryRun, confirmed bool
		rollBack          bool
	)
	command := &cobra.Command{
		Use:   "apply -f BUNDLE",
		Short: "Apply one phase of a bundle, and prune what has left it",
		RunE: func(command *cobra.Command, _ []string) error {
			plan, err := bundle.plan(command)
			if err != nil {
				return err
			}
			options := applier.ApplyOptions{Phase: bundle.phase(), DryRun: dryRun, Wait: time.Duration(wait), Origin: applier.Origin{Caller: caller()}}
			options.RollbackOnFailure, options.Secrets = rollBack, (&storedFlags{}).secretSource(&cluster)
			// A limit that the user has set is an answer already.
			if _, limited := plan.MaxPrune(); confirmed {
				options.ConfirmSlip = func(string, []object.Entry) error { return nil }
			} else if !limited && !dryRun && isTerminal(os.Stdin) && isTerminal(os.Stdout) && isTerminal(os.Stderr) {
				options.ConfirmSlip = func(why string, deletions []object.Entry) error {
					return confirmPrune(command.Context(), &cluster, why, deletions)
				}
				options.ConfirmPrune = func(deletions []object.Entry) error { return options.ConfirmSlip("", deletions) }
			}
			var report *object.Report
			err = cluster.use(command.Context(), sizeOf(plan, bundle.phase()), func(c *applier.Cluster) (err error) {
				if plan, err = bundle.resolve(command.Context(), c, &cluster, plan); err != nil {
					return err
				}
				report, err = c.Apply(command.Context(), plan, options)
				return err
			})
			return printOutcome(report, err, asJSON, dryRun, func() json.RawMessage { return handler.ApplyResult(report, bundle.phase()) })
		},
	}
	bundle.addForPass(command)
	cluster.add(command)
	asJSON.add(command)
	wait.add(command, "wait this long for the objects to be ready")
	command.Flags().BoolVarP(&confirmed, "yes", "y", false, "prune without asking: many objects, or after a change of overlay or default namespace")
	command.Flags().BoolVar(&rollBack, "rollback-on-failure", false, "wait and, after a failure, go back to the last good revision, and still fail")
	addDryRun(command, &dryRun)
	return command
}

// confirmPrune asks if the deletions look like a slip, or are many.
func confirmPrune(ctx context.Context, cluster *clusterFlags, slip string, deletions []object.Entry) error {
	const mostUnasked = 10
	if slip == "" && len(deletions) <= mostUnasked {
		return nil
	}
	defer cluster.progress.pause()()
	if slip != "" {
		printWarnings(slip)
	}
	if !agrees(ctx, deletions, "Apply the bundle, and prune these "+words.Counted(len(deletions), "object")+" in "+cluster.String()+"?") {
		return errors.New("nothing was changed")
	}
	return nil
}

func sizeOf(plan *applier.Plan, phase object.Phase) int {
	return len(slices.DeleteFunc(plan.Report().Objects, func(entry object.Entry) bool { return entry.Phase != phase }))
}
