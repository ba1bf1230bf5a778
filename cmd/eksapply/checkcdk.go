package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/internal/caller/assembly"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/unknown"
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
	warnings, err := check(ctx, event)
	for _, warning := range warnings {
		findings = append(findings, finding{s.Path, "warning", values.Show(warning)})
	}
	if faults := certainFaults(ctx, event, err); len(faults) > 0 {
		findings = append(findings, finding{s.Path, "error", strings.Join(faults, "\n")})
	}
	return findings
}

func check(ctx context.Context, event assembly.Event) (warnings []string, _ error) {
	request, err := handler.Foresee(ctx, event, nil)
	if err != nil {
		return nil, err
	}
	if warnings, err = request.Check(); err == nil && request.Bundle == nil && event.Asset != "" {
		err = checkChart(event.Asset)
	}
	return warnings, err
}

// guesses are the sorts of text that an unknown value may come to.
var guesses = []string{"1", "1.0.0", "1s", "true", "{}", "[]", "", "https://example.com", "oci://example.com/chart"}

// certainFaults returns the lines of a check's error that come back whatever the unknown values are.
func certainFaults(ctx context.Context, event assembly.Event, err error) []string {
	if err == nil || errors.Is(err, handler.ErrUnforeseeable) {
		return nil
	}
	faults := slices.DeleteFunc(strings.Split(err.Error(), "\n"), unknown.In)
	for _, guess := range guesses {
		if len(faults) > 0 && event.HasUnknownContent() {
			_, again := check(ctx, event.Guessing(guess))
			faults = slices.DeleteFunc(faults, func(line string) bool { return !strings.Contains(fmt.Sprint(again), line) })
		}
	}
	return faults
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
