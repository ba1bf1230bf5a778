package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/internal/caller/assembly"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/unknown"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
)

// synthesised is a custom resource as the CDK package tells of it.
type synthesised struct {
	Path, Type string
	Properties map[string]any
	Asset      string
}

type finding struct {
	Path    string `json:"path"`
	Level   string `json:"level"`
	Message string `json:"message"`
}

// checkCDKCommand is how the CDK package plans an app's resources at synthesis. Both come in one release, so its formats may change.
func checkCDKCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "check-cdk",
		Hidden: true,
		Args:   noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			var given struct{ Resources []synthesised }
			input := json.NewDecoder(command.InOrStdin())
			if input.UseNumber(); input.Decode(&given) != nil {
				return errors.New("standard input is not the JSON of an app's resources")
			}
			findings := []finding{}
			for _, resource := range given.Resources {
				findings = append(findings, resource.check(command.Context())...)
			}
			return printJSON(map[string][]finding{"findings": findings})
		},
	}
}

func (s synthesised) check(ctx context.Context) (findings []finding) {
	event, values := assembly.Alone(s.Type, s.Properties)
	event.Asset = s.Asset
	request, err := handler.Foresee(ctx, event, nil)
	var warnings []string
	if err == nil {
		warnings, err = checkWithAnyValues(request)
	}
	if err == nil && request.Bundle == nil && s.Asset != "" {
		err = checkChart(s.Asset)
	}
	for _, warning := range warnings {
		findings = append(findings, finding{s.Path, "warning", values.Show(warning)})
	}
	switch {
	case err == nil, errors.Is(err, handler.ErrUnforeseeable):
	case request.Bundle == nil && unknown.In(err.Error()): // the real value may pass
	default:
		findings = append(findings, finding{s.Path, "error", values.Show(err.Error())})
	}
	return findings
}

// checkWithAnyValues refuses a bundle only if it fails whatever sort of text its unknown replacements come to.
func checkWithAnyValues(request applier.StackRequest) ([]string, error) {
	warnings, err := request.Check()
	if err == nil || request.Bundle == nil {
		return warnings, err
	}
	given := request.Bundle.Replacements
	for _, guess := range []string{"1", "1.0.0", "1s", "true", "{}", "[]", "", "https://example.com", "oci://example.com/chart"} {
		request.Bundle.Replacements = map[string]string{}
		for key, value := range given {
			request.Bundle.Replacements[key] = unknown.Replace(value, guess)
		}
		if maps.Equal(given, request.Bundle.Replacements) {
			break
		}
		if _, err := request.Check(); err == nil {
			return nil, nil
		}
	}
	return warnings, err
}

func checkChart(asset string) error {
	file, err := assembly.OpenAsset(asset)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err == nil {
		_, err = chart.Read(content)
	}
	return err
}
