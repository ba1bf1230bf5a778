package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/lock"
	"github.com/eksapply/eksapply/internal/words"
)

func lockCommand() *cobra.Command {
	var (
		flags         = bundleFlags{secretsNeeded: readableSecrets}
		options       lock.Options
		check, vendor bool
	)
	command := &cobra.Command{
		Use:   "lock -f FOLDER [--update [NAME...]]",
		Short: "Write applier.lock, which pins the version and the bytes of each chart",
		Example: `  eksapply lock -f platform --vendor
  eksapply lock -f platform --update cert-manager
  eksapply lock -f platform --check`,
		RunE: func(command *cobra.Command, names []string) error {
			switch {
			case len(names) > 0 && !options.Update:
				return fmt.Errorf("lock takes a name such as %q only with --update: give the bundle with -f", names[0])
			case check && options.Update:
				return errors.New("give either --check or --update; `eksapply outdated` looks for newer charts")
			}
			job, err := flags.lockJob(command)
			if err != nil {
				return err
			}
			defer job.Charts.Close()
			if info, err := os.Stat(flags.paths[0]); len(flags.paths) > 1 || err != nil || !info.IsDir() {
				return errors.New("-f must be one folder, in which the lock is kept")
			}
			if check {
				return job.Check(vendor)
			}
			if options.Names = names; command.Flags().Changed("vendor") {
				options.Vendor = &vendor
			}
			draft, err := job.Resolve(command.Context(), options)
			if err == nil {
				err = draft.Write(flags.paths[0])
			}
			if err == nil {
				printWarnings(draft.Warnings...)
				printLockChanges(draft.Changes(), filepath.Join(flags.paths[0], bundle.LockFile))
			}
			return err
		},
	}
	flags.add(command)
	command.Flags().BoolVar(&options.Update, "update", false, "resolve the named releases again, or all")
	command.Flags().BoolVar(&check, "check", false, "write nothing, and fail if the lock or a vendored chart is out of date; needs no network")
	command.Flags().BoolVar(&vendor, "vendor", false, "also store the charts in vendor/, from now on; --vendor=false ends that")
	return command
}

func printLockChanges(lines []string, file string) {
	for _, line := range lines {
		fmt.Println(words.Printable(line))
	}
	if len(lines) == 0 {
		fmt.Println(file, "is up to date")
	}
}

func outdatedCommand() *cobra.Command {
	var (
		flags  = bundleFlags{secretsNeeded: readableSecrets}
		asJSON jsonFlag
	)
	command := &cobra.Command{
		Use:   "outdated -f BUNDLE",
		Short: "List each release's chart version beside the newest ones",
		Args:  noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			job, err := flags.lockJob(command)
			if err != nil {
				return err
			}
			defer job.Charts.Close()
			releases, err := job.Outdated(command.Context())
			switch {
			case len(releases) == 0 && err != nil:
				return err
			case bool(asJSON):
				return errors.Join(printJSON(append([]*lock.Versions{}, releases...)), err)
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "RELEASE\tCURRENT\tIN RANGE\tNEWEST\tCHART")
			for _, r := range releases {
				cell := func(text string) string { return cmp.Or(words.OneLine(words.Printable(text)), "-") }
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", cell(r.Name), cell(r.Current), cell(r.InRange), cell(r.Newest), cell(r.Chart))
			}
			return errors.Join(table.Flush(), err)
		},
	}
	flags.add(command)
	asJSON.add(command)
	return command
}

// lockJob leaves a secret that it cannot read a token, since only credentials can need it.
func (b *bundleFlags) lockJob(command *cobra.Command) (lock.Job, error) {
	read, err := b.read(command)
	if err != nil {
		return lock.Job{}, err
	}
	settings, err := bundle.ReadSettings(read.Files)
	settings.Kustomize = cmp.Or(read.Kustomize, settings.Kustomize)
	return lock.Job{
		Source:     bundle.Source{Files: read.Files, Text: read.Text, TextName: read.TextName, Replacements: read.Replacements, Secrets: read.Secrets, Settings: settings},
		OneOverlay: read.Kustomize != "", Charts: &chart.Fetcher{Cloud: newLazyAccount(command.Context(), nil)},
	}, err
}
