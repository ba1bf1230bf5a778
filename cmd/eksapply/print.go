package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/pkg/object"
)

// Results go to stdout, and all else to stderr.

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func printWarnings(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, styleFor(os.Stderr).paint(yellow, "warning:"), printable(warning))
	}
}

// printOutcome prints a report, or with -o json its result, and passes the run's error on.
func printOutcome(report *object.Report, err error, asJSON jsonFlag, dryRun bool, result func() json.RawMessage) error {
	if report == nil {
		return err
	}
	printWarnings(slices.Concat(report.Warnings, report.CredentialWarnings)...)
	if !asJSON {
		printEntries(slices.Concat(report.Objects, report.Restarts, report.Removals), dryRun)
		return err
	}
	if err != nil {
		return err
	}
	return printJSON(result())
}

// printEntries gives a line to each entry that is news, and counts them all.
func printEntries(entries []object.Entry, dryRun bool) {
	style := styleFor(os.Stdout)
	var outcomes []object.Outcome
	for _, entry := range entries {
		if entry.Outcome == object.Planned { // the run ended before it came to that
			continue
		}
		if !slices.Contains(outcomes, entry.Outcome) {
			outcomes = append(outcomes, entry.Outcome)
		}
		if entry.Outcome == object.Unchanged || entry.Outcome == object.Ready || entry.Outcome == object.Absent {
			continue
		}
		line := style.paint(outcomeColours[entry.Outcome], fmt.Sprintf("%-9s", entry.Outcome)) + " " + printable(entry.String())
		if entry.Cause != "" && entry.Outcome != object.Failed { // the error has those
			line += style.paint(faint, "  ("+printable(entry.Cause)+")")
		}
		fmt.Println(line)
	}
	var counts []string
	for _, outcome := range outcomes {
		counts = append(counts, fmt.Sprintf("%d %s", len(object.Having(entries, outcome)), outcome))
	}
	if summary := strings.Join(counts, ", "); summary != "" && dryRun {
		fmt.Println(style.paint(bold, summary+" (dry run)"))
	} else if summary != "" {
		fmt.Println(style.paint(bold, summary))
	}
}
