package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/internal/words"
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
		Short: "Find hand edits in one set or all; exits 1 if there are any, and 2 on an error",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && args[0] == "" {
				return errors.New("name one set, or none for all of them")
			}
			options.Secrets, options.Caller = stored.secretSource(&cluster), caller()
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
			if err != nil {
				report.Failures = append(report.Failures, err)
			}
			if err = errors.Join(printDrift(report, asJSON), errors.Join(report.Failures...)); err == nil && len(report.Remaining) > 0 {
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

func printDrift(report *applier.DriftReport, asJSON jsonFlag) error {
	if asJSON {
		printWarnings(report.Warnings...)
		return printJSON(handler.DriftResult(report))
	}
	style := styleFor(os.Stdout)
	fmt.Print(driftLines(report, style))
	printWarnings(report.Warnings...)
	printUnchecked(report.Unchecked)
	_, err := fmt.Println(style.Paint(words.Bold, driftSummary(report)))
	return err
}

var fieldColours = map[object.FieldChange]words.Colour{object.FieldChanged: words.Cyan, object.FieldRemoved: words.Red, object.FieldAdded: words.Yellow}

// driftLines shows each object as it was found, and what has been mended since.
func driftLines(report *applier.DriftReport, style words.Style) string {
	var text strings.Builder
	put := func(line string, mended bool) {
		if mended {
			line += "  " + style.Paint(words.Green, "mended")
		}
		text.WriteString(line + "\n")
	}
	for _, drift := range report.Drifted {
		where := "set " + applier.Set{Name: drift.Set}.ShortName()
		if drift.Release.Name != "" {
			where += ", release " + drift.Release.Name
		}
		put(style.Paint(words.Bold, words.Printable(drift.String()))+style.Paint(words.Faint, "  ("+words.Printable(where)+")"), false)
		left := remainderOf(drift, report)
		if drift.Deleted {
			put("  "+style.Paint(words.Red, "deleted"), !left.Deleted)
		}
		if drift.Cause != "" {
			put("  "+words.Printable(drift.Cause), left.Cause == "")
		}
		// Of an object that is gone, or refused, the second look says nothing about the fields.
		compared := !left.Deleted && left.Cause == ""
		for _, field := range drift.Fields {
			line := "  " + style.Paint(fieldColours[field.Change], fmt.Sprintf("%-7s", field.Change)) + "  " + words.Printable(field.Path)
			if field.By != "" {
				line += style.Paint(words.Faint, "  by "+words.Printable(field.By))
			}
			put(line, compared && !slices.ContainsFunc(left.Fields, func(other object.FieldDrift) bool { return other.Path == field.Path }))
		}
	}
	return text.String()
}

// remainderOf returns how an object still differs, which is the zero Drift if it was mended.
func remainderOf(drift object.Drift, report *applier.DriftReport) object.Drift {
	for _, left := range report.Remaining {
		if left.Ref == drift.Ref && left.Set == drift.Set {
			return left
		}
	}
	return object.Drift{}
}

func driftSummary(report *applier.DriftReport) string {
	label, counts := "No drift: ", words.Counted(report.Checked, "set")+" checked"
	if len(report.Drifted) > 0 {
		label, counts = "Summary: ", counts+", "+words.Counted(len(report.Drifted), "object")+" drifted"
	}
	if mended := len(report.Drifted) - len(report.Remaining); mended > 0 {
		counts += fmt.Sprintf(", %d mended", mended)
	}
	if len(report.Failures)+report.Partial > 0 {
		label = "Incomplete: "
	}
	return label + counts
}
