// Package assembly reads what `cdk synth` writes, and foretells the events that deploying it would send. It calls nothing.
package assembly

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/source/unknown"
	"github.com/eksapply/eksapply/pkg/object"
)

// App is a cloud assembly, with those of its stages.
type App struct {
	Stacks  []*Stack
	Unknown unknown.Values
	// assets are the local files and folders, by their keys in S3.
	assets map[string]string
	// targets are the resources that stand-ins refer to.
	targets map[string]located
	// secrets are the stand-ins of values that the template marks as secret.
	secrets map[string]bool
}

// Stack is a template and what is known of its deployment.
type Stack struct {
	// Name is CloudFormation's, and Path CDK's. Account and Region are "" where the app leaves them open.
	Name, Path      string
	Account, Region string

	app *App
	template
	// parent has the resource logicalID, which is this stack, if it is nested.
	parent    *Stack
	logicalID string
	nested    map[string]*Stack
	deployed  *Deployed
	// next is what a deployed template is to become.
	next *Stack
}

type template struct {
	Parameters map[string]struct{ NoEcho any }
	Resources  map[string]resource
	Outputs    map[string]struct {
		Value  any
		Export struct{ Name any }
	}
}

type resource struct {
	Type, Condition, DeletionPolicy string
	Properties, Metadata            map[string]any
}

type located struct {
	stack     *Stack
	logicalID string
}

func newApp() *App {
	return &App{Unknown: unknown.Values{}, assets: map[string]string{}, targets: map[string]located{}, secrets: map[string]bool{}}
}

// Read reads the assembly in a folder.
func Read(folder string) (*App, error) {
	app := newApp()
	if _, err := os.Stat(filepath.Join(folder, "manifest.json")); errors.Is(err, fs.ErrNotExist) {
		return nil, object.InvalidInput.Errorf("%q has no manifest.json: run `cdk synth`, and give the folder that it writes, such as cdk.out", folder)
	}
	if err := app.read(folder); err != nil {
		return nil, object.InvalidInput.Errorf("cannot read the assembly: %w; run `cdk synth` again", err)
	}
	return app, nil
}

func (a *App) read(folder string) error {
	var manifest struct {
		Artifacts map[string]struct {
			Type, Environment, DisplayName string
			Properties                     struct{ TemplateFile, StackName, File, DirectoryName string }
		}
	}
	if err := readJSON(filepath.Join(folder, "manifest.json"), &manifest); err != nil {
		return err
	}
	var faults []error
	for _, artifact := range manifest.Artifacts { // first, since nested templates are among them
		if artifact.Type == "cdk:asset-manifest" {
			faults = append(faults, a.readAssets(folder, artifact.Properties.File))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(manifest.Artifacts)) {
		switch artifact := manifest.Artifacts[id]; artifact.Type {
		case "cdk:cloud-assembly":
			faults = append(faults, a.read(filepath.Join(folder, artifact.Properties.DirectoryName)))
		case "aws:cloudformation:stack":
			s := &Stack{app: a, Name: cmp.Or(artifact.Properties.StackName, id), Path: cmp.Or(artifact.DisplayName, id)}
			s.Path, _, _ = strings.Cut(s.Path, " (") // which adds a name that differs
			s.Account, s.Region, _ = strings.Cut(strings.NewReplacer("aws://", "", "unknown-account", "", "unknown-region", "").Replace(artifact.Environment), "/")
			a.Stacks, faults = append(a.Stacks, s), append(faults, s.read(filepath.Join(folder, artifact.Properties.TemplateFile)))
		}
	}
	return cmp.Or(faults...)
}

func (s *Stack) read(file string) error {
	if err := readJSON(file, &s.template); err != nil {
		return err
	}
	for id, r := range s.Resources {
		if r.Type != "AWS::CloudFormation::Stack" {
			continue
		}
		// One that is no asset was not written by CDK.
		if file := s.app.Asset(s.text(r.Properties["TemplateURL"])); file != "" {
			if err := s.nest(id).read(file); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Stack) nest(logicalID string) *Stack {
	if s.nested == nil {
		s.nested = map[string]*Stack{}
	}
	s.nested[logicalID] = &Stack{app: s.app, parent: s, logicalID: logicalID, Name: s.Name + "-" + logicalID, Path: s.Path + "/" + logicalID}
	return s.nested[logicalID]
}

func (s *Stack) root() *Stack {
	if s.parent == nil {
		return s
	}
	return s.parent.root()
}

func readJSON(file string, into any) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := decode(text, into); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

// decode keeps numbers as they are spelt.
func decode(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// parseDeployed also takes YAML, in which CDK's command sends a small template.
func parseDeployed(text []byte) (t template, err error) {
	if !json.Valid(text) {
		if text, err = yaml.YAMLToJSON(text); err != nil {
			return t, err
		}
	}
	return t, decode(text, &t)
}

// Select returns the stacks that match any of the patterns, as `cdk deploy` takes them, or all for none.
func (a *App) Select(patterns []string) ([]*Stack, error) {
	matches := func(s *Stack, pattern string) bool {
		isPath, _ := path.Match(pattern, s.Path) // a malformed one matches nothing
		prefix, takesAll := strings.CutSuffix(pattern, "**")
		return isPath || pattern == s.Name || takesAll && strings.HasPrefix(s.Path, prefix)
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(a.Stacks, func(s *Stack) bool { return matches(s, pattern) }) {
			var paths []string
			for _, s := range a.Stacks {
				paths = append(paths, s.Path)
			}
			return nil, object.InvalidInput.Errorf("the app has no stack %q, only %s", pattern, object.FirstFew(paths))
		}
	}
	return slices.DeleteFunc(slices.Clone(a.Stacks), func(s *Stack) bool {
		return len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool { return matches(s, pattern) })
	}), nil
}
