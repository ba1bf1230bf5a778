package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

func validateCommand() *cobra.Command {
	var (
		bundle  bundleFlags
		cluster clusterFlags
		asJSON  jsonFlag
		wait    waitFlag
	)
	command := &cobra.Command{
		Use:   "validate -f BUNDLE | validate NAME",
		Short: "Check that the objects of both phases exist and are ready",
		RunE: func(command *cobra.Command, args []string) (err error) {
			var plan *applier.Plan
			if bundle.isGiven() {
				plan, err = bundle.plan(command)
			} else {
				bundle.name, err = setToValidate(command, bundle.name, wait.takeFrom(command, args))
			}
			if err != nil {
				return err
			}
			var report *object.Report
			err = cluster.use(command.Context(), 0, func(c *applier.Cluster) (err error) {
				if plan == nil {
					stored := storedFlags{applier.Set{Namespace: bundle.recordNamespace}, bundle.secrets}
					set, err := stored.find(command.Context(), c, bundle.name)
					if err == nil {
						report, err = c.ValidateSet(command.Context(), set, time.Duration(wait), stored.secretSource(&cluster))
					}
					return err
				}
				if plan, err = bundle.resolve(command.Context(), c, &cluster, plan); err != nil {
					return err
				}
				report, err = c.Validate(command.Context(), plan, time.Duration(wait))
				return err
			})
			return printOutcome(report, err, asJSON, false, func() json.RawMessage { return handler.ValidateResult(report) })
		},
	}
	bundle.add(command)
	cluster.add(command)
	asJSON.add(command)
	wait.add(command, "wait this long for the objects to be ready")
	withBundle := command.Args
	command.Args = func(command *cobra.Command, args []string) error {
		if bundle.isGiven() {
			return withBundle(command, args)
		}
		return nil
	}
	return command
}

// setToValidate returns the one name among --name and the arguments.
func setToValidate(command *cobra.Command, nameFlag string, names []string) (string, error) {
	if nameFlag != "" {
		names = append(names, nameFlag)
	}
	if len(names) != 1 || names[0] == "" {
		return "", errors.New("give a bundle with -f, or the name of one set")
	}
	for _, flag := range []string{"set", "values", "namespace"} {
		if command.Flags().Changed(flag) {
			return "", fmt.Errorf("--%s is for a bundle: give one with -f, or leave the flag out to validate the set as it was applied", flag)
		}
	}
	return names[0], nil
}
