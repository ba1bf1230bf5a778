package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

// Results go to stdout, and all else to stderr.

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printOutcome prints a report, or with -o json its result, and passes the run's error on.
func printOutcome(report *object.Report, err error, asJSON jsonFlag, dryRun bool, result func() json.RawMessage) error {
	if report == nil {
		return err
	}
	printWarnings(slices.Concat(report.Warnings, report.CredentialWarnings)...)
	if !asJSON {
		fmt.Print(entryLines(slices.Concat(report.Objects, report.Restarts, report.Removals), dryRun, styleFor(os.Stdout)))
	}
	if back := report.Rollback; back != nil {
		printWarnings(back.Warnings...)
		if lines := entryLines(slices.Concat(back.Objects, back.Restarts, back.Removals), false, styleFor(os.Stdout)); lines != "" && !asJSON {
			fmt.Printf("\ngoing back to revision %d:\n%s", back.RolledBackTo, lines)
		}
	}
	if err != nil || !asJSON {
		return byObject(err, report)
	}
	return printJSON(result())
}

// verbs are for the outcomes that a dry run only foretells.
var verbs = map[object.Outcome]string{
	object.Created: "create", object.Updated: "update", object.Replaced: "replace", object.Recreated: "recreate",
	object.Restarted: "restart", object.Deleted: "delete", object.Kept: "keep", object.Failed: "fail",
}

// entryLines gives a line to each entry that is news, and counts them all.
func entryLines(entries []object.Entry, dryRun bool, style words.Style) string {
	var (
		text     strings.Builder
		outcomes []object.Outcome
	)
	for _, entry := range entries {
		if entry.Outcome == object.Planned { // the run ended before it came to that
			continue
		}
		if !slices.Contains(outcomes, entry.Outcome) {
			outcomes = append(outcomes, entry.Outcome)
		}
		if verbs[entry.Outcome] == "" {
			continue
		}
		label := fmt.Sprintf("%-9s", entry.Outcome)
		if dryRun {
			label = fmt.Sprintf("would %-8s", verbs[entry.Outcome])
		}
		text.WriteString(style.Paint(words.OutcomeColours[entry.Outcome], label) + " " + words.Printable(entry.Title()))
		if entry.Cause != "" && entry.Outcome != object.Failed { // the error has those
			text.WriteString(style.Paint(words.Faint, "  ("+words.Printable(entry.Cause)+")"))
		}
		text.WriteString("\n")
	}
	if len(outcomes) == 0 {
		return ""
	}
	var counts []string
	for _, outcome := range outcomes {
		label := string(outcome)
		if dryRun && outcome == object.Failed {
			label = "would fail"
		} else if dryRun && verbs[outcome] != "" {
			label = "would be " + label
		}
		counts = append(counts, fmt.Sprintf("%d %s", len(object.Having(entries, outcome)), label))
	}
	summary := strings.Join(counts, ", ")
	if dryRun {
		summary += " (dry run)"
	}
	return text.String() + style.Paint(words.Bold, summary) + "\n"
}
