package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func diffCommand() *cobra.Command {
	var (
		bundle  bundleFlags
		cluster clusterFlags
		asJSON  jsonFlag
	)
	command := &cobra.Command{
		Use:   "diff -f BUNDLE",
		Short: "Show what apply would change; exits 1 if there are changes, and 2 on an error",
		Args:  noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			plan, err := bundle.plan(command)
			if err != nil {
				return err
			}
			var changes []applier.Change
			report := &object.Report{}
			err = cluster.use(command.Context(), sizeOf(plan, bundle.phase()), func(c *applier.Cluster) (err error) {
				changes, report, err = c.Diff(command.Context(), plan, bundle.phase())
				return err
			})
			printWarnings(report.Warnings...)
			if !asJSON {
				printDiff(changes, report)
			} else if err == nil {
				err = printJSON(handler.ApplyResult(report, bundle.phase()))
			}
			alters := func(removal object.Entry) bool { return removal.Outcome == object.Deleted || removal.Undone }
			if err == nil && (len(changes) > 0 || slices.ContainsFunc(report.Removals, alters)) {
				return errChanges
			}
			return err
		},
	}
	bundle.addForPass(command)
	cluster.add(command)
	asJSON.add(command)
	return command
}

var diffHeadings = map[object.Outcome]string{
	object.Created:   "create",
	object.Updated:   "update",
	object.Replaced:  "REPLACE in place",
	object.Recreated: "DELETE and create anew",
	object.Deleted:   "PRUNE",
	object.Kept:      "keep",
}

var diffColours = map[byte]colour{'+': green, '-': red, '@': cyan}

func printDiff(changes []applier.Change, report *object.Report) {
	style := styleFor(os.Stdout)
	heading := func(entry object.Entry, note string) {
		fmt.Println(style.paint(bold, printable(fmt.Sprintf("# %s: %s (%s)", diffHeadings[entry.Outcome], entry.Ref, note))))
	}
	for _, change := range changes {
		heading(change.Entry, change.Location())
		name := strings.Replace(change.String(), " ", "/", 1)
		for line := range strings.Lines(udiff.Unified("live/"+name, "planned/"+name, change.Before, change.After)) {
			fmt.Println(style.paint(diffColours[line[0]], printable(strings.TrimSuffix(line, "\n"))))
		}
	}
	for _, entry := range object.Having(report.Removals, object.Deleted, object.Kept) {
		heading(entry, entry.Cause)
	}
	// A restart follows every base pass, so it is no difference.
	for _, entry := range report.Restarts {
		fmt.Fprintln(os.Stderr, "note: apply also restarts", printable(entry.String()))
	}
}
