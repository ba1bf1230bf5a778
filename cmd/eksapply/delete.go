package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func deleteCommand() *cobra.Command {
	var (
		cluster                  clusterFlags
		asJSON                   jsonFlag
		set                      applier.Set
		options                  applier.DeleteOptions
		confirmed, deleteAdopted bool
	)
	command := &cobra.Command{
		Use:   "delete NAME|STACK/LOGICALID",
		Short: "Delete a set's objects and its record",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 && set.Name == "" {
				set.Name = args[0]
			} else if len(args) > 0 || set.Name == "" {
				return errors.New("name one set to delete; `eksapply sets` lists them")
			}
			options.KeepAdopted = !deleteAdopted
			ctx := command.Context()
			run := func(options applier.DeleteOptions) (report *object.Report, err error) {
				err = cluster.use(ctx, 0, func(c *applier.Cluster) error {
					found, err := c.FindSet(ctx, set)
					if err != nil {
						return err
					}
					set = found.Set // so that what is deleted is what was shown
					report, err = c.Delete(ctx, set, options)
					return err
				})
				return report, err
			}
			rehearsal := options
			rehearsal.DryRun = true
			report, err := run(rehearsal)
			if err == nil && len(report.Warnings) > 0 && len(report.Removals) == 0 { // it has no record
				return errors.New(report.Warnings[0])
			}
			if err == nil && !options.DryRun {
				if !confirmed {
					if err := confirm(ctx, &cluster, set.ShortName(), report); err != nil {
						return err
					}
				}
				report, err = run(options)
			}
			return printOutcome(report, err, asJSON, options.DryRun, func() json.RawMessage { return handler.DeleteResult(report) })
		},
	}
	cluster.add(command)
	asJSON.add(command)
	flags := command.Flags()
	flags.StringVar(&set.Name, "name", "", "the set, in place of the argument")
	addRecordNamespace(command, &set)
	flags.BoolVarP(&confirmed, "yes", "y", false, "do not ask")
	flags.BoolVar(&options.KeepObjects, "keep-objects", false, "remove only the record")
	flags.BoolVar(&deleteAdopted, "delete-adopted", true, "also delete the objects that were there before the set, and that it took over")
	flags.BoolVar(&options.DeleteData, "delete-data", false, "also delete the claims, namespaces and CRDs that a manifest or a chart's template defines, with all that is in them; a StatefulSet's claims in other namespaces, and what createNamespace or crds/ brought, stay")
	addDryRun(command, &options.DryRun)
	return command
}

func confirm(ctx context.Context, cluster *clusterFlags, set string, rehearsal *object.Report) error {
	if !isTerminal(os.Stdin) {
		return errors.New("there is no terminal to ask on: give --yes to delete, or --dry-run to look")
	}
	candidates := object.Having(rehearsal.Removals, object.Deleted)
	question := fmt.Sprintf("Delete the record of %s and %d of its %d objects in %s?", words.Printable(set), len(candidates), len(rehearsal.Removals), cluster)
	if !agrees(ctx, candidates, question) {
		return errors.New("nothing was deleted")
	}
	return nil
}
