package main

import (
	"os"

	"github.com/spf13/cobra"
)

func rbacCommand() *cobra.Command {
	var (
		bundle bundleFlags
		group  string
	)
	command := &cobra.Command{
		Use:     "rbac -f BUNDLE",
		Short:   "Print the least RBAC that applying, validating and pruning a bundle needs",
		Example: "  eksapply rbac -f manifests --values values.yaml | kubectl apply -f -",
		Args:    noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			plan, err := bundle.plan(command)
			if err != nil {
				return err
			}
			manifests, guesses := plan.RBAC(group)
			printWarnings(guesses...)
			for _, file := range plan.Report().Skipped {
				printWarnings(file.File + " is skipped, so the rights do not cover applying it")
			}
			_, err = os.Stdout.Write(manifests)
			return err
		},
	}
	bundle.add(command)
	command.Flags().StringVar(&group, "group", "eksapply", "the Kubernetes group to bind, as in an EKS access entry")
	return command
}
