package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eksapply/eksapply/internal/caller/diff"
	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func diffCommand() *cobra.Command {
	var (
		bundle     = bundleFlags{secretsNeeded: readableSecrets}
		cluster    clusterFlags
		output     diffFlags
		app        string
		bundleOnly []string
	)
	command := &cobra.Command{
		Use:   "diff (-f BUNDLE | --cdk DIR [STACK...])",
		Short: "Show what apply would change; exits 1 if there are changes, and 2 on an error",
		Example: `  eksapply diff -f manifests --stat
  eksapply diff -f manifests --name STACK/LOGICALID -o markdown > comment.md
  eksapply diff --cdk cdk.out --cluster prod`,
		RunE: func(command *cobra.Command, args []string) error {
			if output.stat && output.format == formatJSON {
				return errors.New("give either --stat or -o json")
			}
			var review applier.Review
			var err error
			if command.Flags().Changed("cdk") {
				if given := firstGiven(command, bundleOnly); given != "" {
					return fmt.Errorf("--cdk goes with no --%s: the app says what its bundles are", given)
				}
				review, err = reviewApp(command.Context(), app, args, &cluster)
			} else if err = noArguments(command, args); err != nil {
				return err
			} else {
				review, err = bundle.review(command, &cluster)
			}
			if err = output.print(review, err); err == nil && review.Alters() {
				return errChanges
			}
			return err
		},
	}
	bundle.addForPass(command)
	command.Flags().VisitAll(func(flag *pflag.Flag) { bundleOnly = append(bundleOnly, flag.Name) })
	command.Flags().StringVar(&app, "cdk", "", "show what deploying the stacks of this cloud assembly `DIR` would change")
	cluster.add(command)
	output.add(command)
	return command
}

func firstGiven(command *cobra.Command, flags []string) string {
	if at := slices.IndexFunc(flags, command.Flags().Changed); at >= 0 {
		return flags[at]
	}
	return ""
}

func (b *bundleFlags) review(command *cobra.Command, cluster *clusterFlags) (applier.Review, error) {
	var phase object.Phase
	if command.Flags().Changed("post-helm") {
		phase = b.phase()
	}
	review := applier.Review{Report: &object.Report{}}
	plan, err := b.plan(command)
	if err == nil {
		err = cluster.use(command.Context(), sizeOf(plan, b.phase()), func(c *applier.Cluster) (err error) {
			if err = b.checkNamespace(command.Context(), c, cluster, plan); err == nil {
				review, err = c.Review(command.Context(), plan, phase)
			}
			return err
		})
	}
	return review, byObject(err, review.Report)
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
	flags.BoolVar(&d.full, "full", false, "show long values, CRDs and changes of version labels too")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{formatJSON, formatMarkdown}, cobra.ShellCompDirectiveNoFileComp))
}

// print passes the run's error on.
func (d *diffFlags) print(review applier.Review, err error) error {
	view, style := diff.NewView(review.Findings(err), d.full), styleFor(os.Stdout)
	switch {
	case d.format != "":
	case d.stat:
		fmt.Print(view.Stat(style))
	default:
		fmt.Print(view.Unified(style))
		if view.HasFolded() {
			view.Notes = append(view.Notes, "--full shows the diffs of CRDs, hooks and version labels too")
		}
	}
	// Above a long diff, these would have scrolled away.
	printWarnings(view.Warnings...)
	printUnchecked(view.Unchecked)
	switch {
	case d.format == formatJSON && err != nil:
		return err
	case d.format == formatJSON:
		review.Report.Warnings = view.Warnings
		for _, part := range view.Unchecked {
			review.Report.Warnings = append(review.Report.Warnings, "not compared: "+part)
		}
		return printJSON(handler.ApplyResult(review.Report, review.Phase))
	case d.format == formatMarkdown:
		_, unwritten := fmt.Print(view.Markdown(diff.MaxComment, d.stat))
		return errors.Join(err, unwritten)
	}
	for _, note := range view.Notes {
		printNote(note)
	}
	if !view.IsEmpty() {
		fmt.Println(style.Paint(words.Bold, view.Summary()))
	} else if err == nil { // scripts take an empty output for no change
		fmt.Fprintln(os.Stderr, styleFor(os.Stderr).Paint(words.Bold, view.Summary()))
	}
	return err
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
