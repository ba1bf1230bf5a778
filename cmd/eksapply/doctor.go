package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/eksapply/eksapply/internal/doctor"
	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
)

func doctorCommand() *cobra.Command {
	var (
		bundle  = bundleFlags{secretsNeeded: noSecrets} // the checks read each for themselves
		cluster clusterFlags
		asJSON  jsonFlag
	)
	command := &cobra.Command{
		Use:   "doctor [-f BUNDLE]",
		Short: "Try each thing that a run needs, and say how to mend what fails",
		Example: `  eksapply doctor --cluster prod --region eu-west-1
  eksapply doctor -f manifests --secret PASSWORD=secretsmanager:db`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			request, err := doctorRequest(command, &bundle, &cluster)
			if err != nil {
				return err
			}
			ctx := command.Context()
			findings := doctor.Run(ctx, request)
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case bool(asJSON):
				err = printJSON(handler.AccessResult(findings))
			default:
				printFindings(findings)
			}
			if findings.Err() != nil {
				return errors.New(findings.Summary())
			}
			return err
		},
	}
	bundle.addForPass(command)
	cluster.add(command)
	asJSON.add(command)
	return command
}

func doctorRequest(command *cobra.Command, bundle *bundleFlags, cluster *clusterFlags) (doctor.Request, error) {
	account := newLazyAccount(command.Context(), nil)
	request := doctor.Request{
		Account: account, Charts: account, Cluster: cluster.eks, Secrets: map[string]string{},
		Set: applier.Set{Name: bundle.name, Namespace: bundle.recordNamespace},
	}
	err := errors.Join(cluster.check(), splitPairs("--secret", bundle.secrets, request.Secrets))
	if err == nil && cluster.eks.Name == "" {
		request.Config, err = cluster.restConfig(command.Context())
	}
	if err != nil {
		return request, err
	}
	if request.Config == nil || len(request.Secrets) > 0 || slices.ContainsFunc(bundle.paths, func(path string) bool { return strings.HasPrefix(path, "s3://") }) {
		_, _ = account() // typing an MFA code must not count against the checks, which report a failure
	}
	if !bundle.isGiven() {
		return request, nil
	}
	request.Bundle = func(ctx context.Context) (applier.Bundle, error) {
		reading := *command
		reading.SetContext(ctx)
		return bundle.read(&reading)
	}
	// The bundle is read as by any command, which stops at the first source that fails. So each is tried before.
	for _, path := range bundle.paths {
		if isURL(path) {
			request.Sources = append(request.Sources, doctor.Source{Name: nameOfSource(path), Open: func(ctx context.Context) error {
				_, err := openSource(ctx, path, bundle.kustomize)
				return err
			}})
		}
	}
	return request, nil
}

func printFindings(findings doctor.Findings) {
	colours := map[doctor.Outcome]words.Colour{doctor.Passed: words.Green, doctor.Failed: words.Red, doctor.NotReached: words.Faint}
	width, _, _ := term.GetSize(int(os.Stdout.Fd())) // 0 in a pipe
	for _, finding := range findings {
		label := string(finding.Outcome)
		line := wrapped(words.Printable(strings.TrimSuffix(fmt.Sprintf("%-11s  %s: %s", label, finding.Check, finding.Detail), ": ")), width)
		fmt.Println(styleFor(os.Stdout).Paint(colours[finding.Outcome], label) + strings.TrimPrefix(line, label))
	}
}
