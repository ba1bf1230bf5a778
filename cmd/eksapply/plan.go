package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

func planCommand() *cobra.Command {
	var (
		bundle bundleFlags
		asJSON jsonFlag
	)
	command := &cobra.Command{
		Use:   "plan -f BUNDLE",
		Short: "List a bundle's objects, skipped files and prunes, without a cluster",
		Args:  noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			plan, err := bundle.plan(command)
			if err != nil {
				return err
			}
			report := plan.Report()
			printWarnings(report.Warnings...)
			phases := []phasePlan{planOf(report, object.Base), planOf(report, object.PostHelm)}
			if asJSON {
				return printJSON(phases)
			}
			return printPlan(phases)
		},
	}
	bundle.add(command)
	asJSON.add(command)
	return command
}

type phasePlan struct {
	Phase   object.Phase  `json:"phase"`
	Objects []listed      `json:"objects"`
	Skipped []skippedFile `json:"skipped"`
	Prunes  []listed      `json:"prunes"`
}

// listed is an object in JSON that no task's result covers.
type listed struct {
	object.Ref
	Phase  object.Phase `json:"phase"`
	Source string       `json:"source,omitempty"`
	Reason string       `json:"reason,omitempty"`
	// Version is that of a release's chart.
	Version string `json:"version,omitempty"`
}

func listedOf(entry object.Entry) listed {
	return listed{Ref: entry.Ref, Phase: entry.Phase, Source: entry.Location(), Reason: entry.Cause, Version: entry.Version}
}

type skippedFile struct {
	File   string   `json:"file"`
	Tokens []string `json:"tokens"`
}

func planOf(report *object.Report, phase object.Phase) phasePlan {
	inPhase := func(entries []object.Entry) []listed {
		found := []listed{}
		for _, entry := range entries {
			if entry.Phase == phase {
				found = append(found, listedOf(entry))
			}
		}
		return found
	}
	plan := phasePlan{Phase: phase, Objects: inPhase(report.Objects), Prunes: inPhase(report.Removals), Skipped: []skippedFile{}}
	for _, file := range report.Skipped {
		if file.Phase == phase {
			plan.Skipped = append(plan.Skipped, skippedFile{file.File, file.Tokens})
		}
	}
	return plan
}

func printPlan(phases []phasePlan) error {
	style := styleFor(os.Stdout)
	out := bufio.NewWriter(os.Stdout)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(c words.Colour, verb, subject, note string) {
		fmt.Fprintf(table, "  %s  %s\t%s\n", style.Paint(c, verb), words.Printable(subject), style.Paint(words.Faint, words.Printable(note)))
	}
	for _, plan := range phases {
		fmt.Fprintln(table, style.Paint(words.Bold, fmt.Sprintf("%s phase: %d to apply", plan.Phase, len(plan.Objects))))
		for _, o := range plan.Objects {
			row(words.Green, "apply", object.Entry{Ref: o.Ref, Version: o.Version}.Title(), o.Source)
		}
		for _, file := range plan.Skipped {
			row(words.Yellow, "skip ", file.File, "no value for "+strings.Join(file.Tokens, ", "))
		}
		for _, o := range plan.Prunes {
			row(words.Red, "prune", o.String(), o.Reason)
		}
	}
	return errors.Join(table.Flush(), out.Flush())
}
