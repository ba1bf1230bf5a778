package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func diffCommand() *cobra.Command {
	var (
		bundle  bundleFlags
		cluster clusterFlags
		output  diffFlags
	)
	command := &cobra.Command{
		Use:   "diff -f BUNDLE",
		Short: "Show what apply would change; exits 1 if there are changes, and 2 on an error",
		Example: `  eksapply diff -f manifests --stat
  eksapply diff -f manifests --name STACK/LOGICALID -o markdown > comment.md`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			if output.stat && output.format == formatJSON {
				return errors.New("give either --stat or -o json")
			}
			found := reviewed{Review: applier.Review{Report: &object.Report{}}, phase: bundle.phase()}
			plan, err := bundle.plan(command)
			if err == nil {
				err = cluster.use(command.Context(), sizeOf(plan, bundle.phase()), func(c *applier.Cluster) error {
					if err := bundle.checkNamespace(command.Context(), c, &cluster, plan); err != nil {
						return err
					}
					return found.review(command.Context(), c, &bundle, plan, command.Flags().Changed("post-helm"))
				})
			}
			if err = output.print(found, byObject(err, found.Report)); err == nil && found.alters() {
				return errChanges
			}
			return err
		},
	}
	bundle.addForPass(command)
	cluster.add(command)
	output.add(command)
	return command
}

// reviewed is a review, with what it is of.
type reviewed struct {
	applier.Review
	set   applier.Set
	phase object.Phase
	notes []string
}

func (f *reviewed) review(ctx context.Context, c *applier.Cluster, bundle *bundleFlags, plan *applier.Plan, namesPhase bool) error {
	set, err := bundle.stackSet(ctx, c, plan)
	if set != nil && set.Set != plan.Set() {
		plan, err = bundle.planFor(set.Set)
	}
	if err != nil {
		return err
	}
	// A stack's resource applies one phase.
	isBase := func(entry object.Entry) bool { return entry.Phase == object.Base }
	if set != nil && !namesPhase && len(set.Objects) > 0 && !slices.ContainsFunc(set.Objects, isBase) {
		f.phase = object.PostHelm
		f.notes = append(f.notes, "this is the post-Helm phase, since the set holds no other; apply needs --post-helm")
	}
	f.set = plan.Set()
	f.Review, err = c.Review(ctx, plan, f.phase)
	if f.HasOtherPhase {
		f.notes = append(f.notes, map[object.Phase]string{
			object.Base:     "the post-Helm phase was not compared: see it with --post-helm",
			object.PostHelm: "the base phase was not compared: see it without --post-helm",
		}[f.phase])
	}
	// A restart follows every base pass, so it is no difference.
	for _, entry := range f.Report.Restarts {
		f.notes = append(f.notes, "apply also restarts "+entry.String())
	}
	return err
}

func (f *reviewed) alters() bool {
	return len(f.Changes) > 0 || slices.ContainsFunc(f.Report.Removals, func(removal object.Entry) bool {
		return removal.Outcome == object.Deleted || removal.Undone
	})
}

// diffFlags say how to show a diff.
type diffFlags struct {
	format     diffFormat
	stat, full bool
}

func (d *diffFlags) add(command *cobra.Command) {
	flags := command.Flags()
	flags.VarP(&d.format, "output", "o", "json prints the result for programs, and markdown a comment for a pull request")
	flags.BoolVar(&d.stat, "stat", false, "show one line for each object")
	flags.BoolVar(&d.full, "full", false, "do not shorten long values")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{formatJSON, formatMarkdown}, cobra.ShellCompDirectiveNoFileComp))
}

// print passes the run's error on.
func (d *diffFlags) print(found reviewed, err error) error {
	warnings := slices.Concat(found.Report.Warnings, found.Cautions)
	if d.format == formatJSON {
		printWarnings(warnings...)
		if err != nil {
			return err
		}
		return printJSON(handler.ApplyResult(found.Report, found.phase))
	}
	view := newDiffView(found.Changes, found.Report, d.full)
	view.incomplete = err != nil
	if found.HasOtherPhase {
		view.scope = map[object.Phase]string{object.Base: " in the base phase", object.PostHelm: " in the post-Helm phase"}[found.phase]
	}
	if d.format == formatMarkdown {
		printWarnings(warnings...)
		messages := labelled(err, warnings, found.notes)
		_, unwritten := fmt.Print(comment{view, found.set.ShortName(), messages, d.stat}.markdown())
		return errors.Join(err, unwritten)
	}

	style := styleFor(os.Stdout)
	if d.stat {
		fmt.Print(view.stat(style))
	} else {
		fmt.Print(view.unified(style))
	}
	// Above a long diff, these would have scrolled away.
	printWarnings(warnings...)
	for _, note := range found.notes {
		printNote(note)
	}
	if len(view.items) > 0 {
		fmt.Println(style.paint(bold, view.summary()))
	} else if err == nil { // scripts take an empty output for no change
		fmt.Fprintln(os.Stderr, styleFor(os.Stderr).paint(bold, view.summary()))
	}
	return err
}

func labelled(err error, warnings, notes []string) (lines []string) {
	add := func(label string, messages ...string) {
		const indent = "    " // no fence closes after it
		for _, message := range messages {
			lines = append(lines, strings.Split(label+strings.ReplaceAll(message, "\n", "\n"+indent), "\n")...)
		}
	}
	if err != nil {
		add("error: ", err.Error())
	}
	add("warning: ", warnings...)
	add("note: ", notes...)
	return lines
}

const formatJSON, formatMarkdown = "json", "markdown"

// diffFormat is -o, and "" for text.
type diffFormat string

func (f *diffFormat) String() string { return string(*f) }
func (f *diffFormat) Type() string   { return "format" }

func (f *diffFormat) Set(format string) error {
	*f = diffFormat(format)
	if format != formatJSON && format != formatMarkdown {
		return errors.New("the formats are json and markdown")
	}
	return nil
}
