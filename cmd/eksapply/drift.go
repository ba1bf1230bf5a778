package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func driftCommand() *cobra.Command {
	var (
		cluster clusterFlags
		stored  storedFlags
		asJSON  jsonFlag
		options applier.DriftOptions
	)
	command := &cobra.Command{
		Use:   "drift [NAME|STACK/LOGICALID]",
		Short: "Find what was changed behind a set's back, in one set or all; exit with 1 if anything was",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && args[0] == "" {
				return errors.New("name one set, or none for all of them")
			}
			options.Secrets, options.Caller = stored.fetchSecrets, caller()
			var report *applier.DriftReport
			ctx := command.Context()
			err := cluster.use(ctx, 0, func(c *applier.Cluster) (err error) {
				set := stored.set
				if len(args) == 1 {
					if set, err = stored.find(ctx, c, args[0]); err != nil {
						return err
					}
				}
				report, err = c.Drift(ctx, set, options)
				return err
			})
			if report == nil || err != nil && len(report.Drifted) == 0 {
				return err
			}
			printWarnings(report.Warnings...)
			if asJSON {
				err = errors.Join(err, printJSON(handler.DriftResult(report)))
			} else {
				fmt.Print(driftLines(report, styleFor(os.Stdout)))
			}
			if err = errors.Join(append(report.Failures, err)...); err == nil && len(report.Remaining) > 0 {
				return errChanges
			}
			return err
		},
	}
	cluster.add(command)
	stored.add(command)
	asJSON.add(command)
	command.Flags().BoolVar(&options.Mend, "mend", false, "apply the revision of a set that has drifted again")
	return command
}

var fieldColours = map[object.FieldChange]colour{object.FieldChanged: cyan, object.FieldRemoved: red, object.FieldAdded: yellow}

func driftLines(report *applier.DriftReport, style style) string {
	var text strings.Builder
	for _, drift := range report.Drifted {
		where := "set " + applier.Set{Name: drift.Set}.ShortName()
		if drift.Release.Name != "" {
			where += ", release " + drift.Release.Name
		}
		text.WriteString(style.paint(bold, printable(drift.String())) + style.paint(faint, "  ("+printable(where)+")"))
		if report.IsMended(drift) {
			text.WriteString("  " + style.paint(green, "mended"))
		}
		text.WriteString("\n")
		if drift.Deleted {
			text.WriteString("  " + style.paint(red, "deleted") + "\n")
		}
		if drift.Cause != "" {
			text.WriteString("  " + printable(drift.Cause) + "\n")
		}
		for _, field := range drift.Fields {
			text.WriteString("  " + style.paint(fieldColours[field.Change], fmt.Sprintf("%-7s", field.Change)) + " " + printable(field.Path))
			if field.By != "" {
				text.WriteString(style.paint(faint, "  by "+printable(field.By)))
			}
			text.WriteString("\n")
		}
	}
	summary := fmt.Sprintf("sets checked: %d, objects drifted: %d", report.Checked, len(report.Drifted))
	if mended := len(report.Drifted) - len(report.Remaining); mended > 0 {
		summary += fmt.Sprintf(", mended: %d", mended)
	}
	return text.String() + style.paint(bold, summary) + "\n"
}
