package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func rollbackCommand() *cobra.Command {
	var (
		cluster   clusterFlags
		stored    storedFlags
		asJSON    jsonFlag
		wait      waitFlag
		options   applier.RollbackOptions
		confirmed bool
	)
	command := &cobra.Command{
		Use:   "rollback NAME|STACK/LOGICALID [REVISION]",
		Short: "Take a set back to an earlier revision; by default the last good one",
		RunE: func(command *cobra.Command, args []string) (err error) {
			args = wait.takeFrom(command, args)
			if len(args) < 1 || len(args) > 2 {
				return errors.New("name one set, and perhaps a revision; `eksapply history NAME` lists them")
			}
			if len(args) == 2 {
				if options.Revision, err = strconv.Atoi(args[1]); err != nil || options.Revision < 1 {
					return fmt.Errorf("the revision %q must be a number from `eksapply history`; give a wait as --wait=90s", args[1])
				}
			}
			options.Wait, options.Secrets, options.Caller = time.Duration(wait), stored.secretSource(&cluster), caller()
			var report *object.Report
			ctx := command.Context()
			err = cluster.use(ctx, 0, func(c *applier.Cluster) error {
				set, err := stored.find(ctx, c, args[0])
				if err == nil && !confirmed && !options.DryRun {
					err = confirmRollback(ctx, c, set, &options, &cluster)
				}
				if err == nil {
					report, err = c.Rollback(ctx, set, options)
				}
				return err
			})
			if err == nil && !asJSON {
				defer fmt.Println(rolledBack(report, options.DryRun))
			}
			return printOutcome(report, err, asJSON, options.DryRun, func() json.RawMessage { return handler.ApplyResult(report, object.Base) })
		},
	}
	cluster.add(command)
	stored.add(command)
	asJSON.add(command)
	wait.add(command, "wait this long for the objects to be ready")
	command.Args = cobra.ArbitraryArgs
	command.Flags().BoolVarP(&confirmed, "yes", "y", false, "do not ask")
	addDryRun(command, &options.DryRun)
	return command
}

// confirmRollback shows what would change, and holds the options to what was shown.
func confirmRollback(ctx context.Context, c *applier.Cluster, set applier.Set, options *applier.RollbackOptions, cluster *clusterFlags) error {
	if !isTerminal(os.Stdin) {
		return errors.New("there is no terminal to ask on: give --yes to roll back, or --dry-run to look")
	}
	revisions, err := c.History(ctx, set)
	if err != nil {
		return err
	}
	rehearsal := *options
	rehearsal.DryRun = true
	report, err := c.Rollback(ctx, set, rehearsal)
	if err != nil {
		return err
	}
	options.Revision, options.Live = report.RolledBackTo, revisions[len(revisions)-1].Number
	defer cluster.progress.pause()()
	printWarnings(report.Warnings...)
	fmt.Fprint(os.Stderr, entryLines(slices.Concat(report.Removals, report.Objects, report.Restarts), true, styleFor(os.Stderr)))
	if !agrees(ctx, nil, fmt.Sprintf("Roll %s back from revision %d to %d in %s?", words.Printable(set.ShortName()), options.Live, options.Revision, cluster)) {
		return errors.New("nothing was changed")
	}
	return nil
}

func rolledBack(report *object.Report, dryRun bool) string {
	switch {
	case dryRun:
		return fmt.Sprintf("would roll back to revision %d", report.RolledBackTo)
	case report.Revision == 0:
		return fmt.Sprintf("the set is as revision %d left it", report.RolledBackTo)
	default:
		return fmt.Sprintf("rolled back to revision %d, as revision %d", report.RolledBackTo, report.Revision)
	}
}
