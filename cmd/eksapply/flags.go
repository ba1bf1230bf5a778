package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"
)

// jsonFlag is -o, which knows one format.
type jsonFlag bool

func (j *jsonFlag) add(command *cobra.Command) {
	command.Flags().VarP(j, "output", "o", "json prints the result for programs")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json"}, cobra.ShellCompDirectiveNoFileComp))
}

func (j *jsonFlag) String() string { return "" }
func (j *jsonFlag) Type() string   { return "json" }

func (j *jsonFlag) Set(format string) error {
	*j = format == "json"
	if !*j {
		return errors.New("the only format is json")
	}
	return nil
}

// waitFlag is --wait, alone or with a duration or a number of seconds.
type waitFlag time.Duration

func (w *waitFlag) add(command *cobra.Command, usage string) {
	command.Flags().Var(w, "wait", usage)
	command.Flags().Lookup("wait").NoOptDefVal = "5m"
	// A flag with an optional value leaves `--wait 30s` an argument.
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) == 1 && command.Flags().Changed("wait") && w.Set(args[0]) == nil {
			return nil
		}
		return noArguments(command, args)
	}
}

// takeFrom is for a command with arguments of its own, among which only a unit tells `--wait 30s` from a number.
func (w *waitFlag) takeFrom(command *cobra.Command, args []string) []string {
	return slices.DeleteFunc(args, func(arg string) bool {
		_, err := time.ParseDuration(arg)
		return command.Flags().Changed("wait") && err == nil && arg != "0" && w.Set(arg) == nil
	})
}

func (w *waitFlag) String() string { return "" }
func (w *waitFlag) Type() string   { return "duration" }

func (w *waitFlag) Set(text string) error {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return errors.New("it must be a duration, such as 90s or 5m")
	}
	*w = waitFlag(duration)
	return nil
}

// dryRunFlag is --dry-run, which also takes the values of kubectl's.
type dryRunFlag bool

func addDryRun(command *cobra.Command, dryRun *bool) {
	command.Flags().VarPF((*dryRunFlag)(dryRun), "dry-run", "", "report what would change, and write nothing").NoOptDefVal = "true"
}

func (d *dryRunFlag) String() string   { return strconv.FormatBool(bool(*d)) }
func (d *dryRunFlag) Type() string     { return "bool" }
func (d *dryRunFlag) IsBoolFlag() bool { return true }

func (d *dryRunFlag) Set(text string) error {
	*d = text == "true" || text == "server"
	if !*d && text != "false" && text != "none" {
		return errors.New("give it no value; without a cluster, use `eksapply plan`")
	}
	return nil
}

// kubeVersionFlag is --kube-version.
type kubeVersionFlag string

func (k *kubeVersionFlag) String() string { return string(*k) }
func (k *kubeVersionFlag) Type() string   { return "version" }

func (k *kubeVersionFlag) Set(text string) error {
	parsed, err := semver.NewVersion(text)
	if err != nil || parsed.Major() != 1 {
		return errors.New("it must be a version of Kubernetes, such as 1.34")
	}
	*k = kubeVersionFlag("v" + parsed.String())
	return nil
}

func noArguments(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no argument such as %q: give the bundle with -f", command.Name(), args[0])
	}
	return nil
}
