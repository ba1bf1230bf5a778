package main

import (
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
)

// This file has the commands that print manifests. They render the charts, and need neither a cluster nor secrets.

func templateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "template -f BUNDLE",
		Short: "Print every object as it would be applied, with charts rendered and secrets as their tokens",
		Example: `  eksapply template -f manifests --kube-version 1.34 | conftest test -
  eksapply template -f manifests --context prod   # so that lookup works`,
	}
	return renderingCommand(command, "its objects are left out", func(ctx context.Context, plan *applier.Plan, options applier.RenderOptions) ([]byte, []string, error) {
		manifests, warnings, err := plan.Template(ctx, options)
		return manifests, slices.Concat(plan.Report().Warnings, warnings), err
	})
}

func rbacCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rbac -f BUNDLE",
		Short: "Print the least RBAC that applying, validating and pruning a bundle needs",
		Example: `  eksapply rbac -f manifests --values values.yaml | kubectl apply -f -
  eksapply rbac -f manifests --context prod   # also what it would prune there, or roll back to`,
	}
	group := command.Flags().String("group", "eksapply", "the Kubernetes group to bind, as in an EKS access entry")
	return renderingCommand(command, "the rights do not cover applying it", func(ctx context.Context, plan *applier.Plan, options applier.RenderOptions) ([]byte, []string, error) {
		return plan.RBAC(ctx, *group, options)
	})
}

type renderer func(context.Context, *applier.Plan, applier.RenderOptions) (manifests []byte, warnings []string, _ error)

// renderingCommand reads a cluster only if a flag names one, so that the current context cannot change what it prints.
func renderingCommand(command *cobra.Command, ifSkipped string, render renderer) *cobra.Command {
	var (
		bundle  = bundleFlags{secretsNeeded: noSecrets}
		cluster clusterFlags
		options applier.RenderOptions
	)
	command.Args = noArguments
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx := command.Context()
		plan, err := bundle.plan(command)
		if err != nil {
			return err
		}
		var (
			manifests []byte
			warnings  []string
		)
		work := func(c *applier.Cluster) (err error) {
			options.Cluster, options.Options.Cloud, options.Secrets = c, newLazyAccount(ctx, cluster.progress), (&storedFlags{}).secretSource(&cluster)
			manifests, warnings, err = render(ctx, plan, options)
			return err
		}
		if cluster.isGiven() {
			err = cluster.use(ctx, 0, work)
		} else {
			err = work(nil)
		}
		if err != nil {
			return err
		}
		printWarnings(warnings...)
		for _, file := range plan.Report().Skipped {
			printWarnings(file.File + " is skipped, so " + ifSkipped)
		}
		_, err = os.Stdout.Write(manifests)
		return err
	}
	bundle.add(command)
	cluster.add(command)
	command.Flags().Var((*kubeVersionFlag)(&options.KubeVersion), "kube-version", "the Kubernetes version that charts see, such as 1.34")
	return command
}
