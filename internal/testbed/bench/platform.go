package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/testbed"
)

// A platform is the charts of a folder. Each has two versions, as NAME-VERSION.tgz, and may have values in NAME.yaml.
type platform struct {
	// spec has more fields for each HelmRelease, each ending in a comma.
	spec   string
	dir    string
	charts []chart
	// repository is where the contestants get them.
	repository string
}

// A chart's release and namespace have its name.
type chart struct {
	name string
	// versions are the one to install, and the one to upgrade to.
	versions []string
	values   json.RawMessage
}

// helm runs the command for what is not timed.
func (p *programs) helm(args ...string) []byte {
	var output bytes.Buffer
	cmd := p.command("helm4", args...)
	cmd.Stdout = &output
	run(cmd)
	return output.Bytes()
}

func (p *programs) readPlatform(dir string) *platform {
	archives, _ := fs.Glob(os.DirFS(dir), "*.tgz") // the pattern is well-formed
	found := &platform{dir: dir}
	for _, archive := range archives {
		var about struct{ Name, Version string }
		testbed.ExitOn(yaml.Unmarshal(p.helm("show", "chart", filepath.Join(dir, archive)), &about))
		if want := about.Name + "-" + about.Version + ".tgz"; archive != want {
			log.Fatalf("name %s as `helm package` does: %s", archive, want)
		}
		if !slices.ContainsFunc(found.charts, func(c chart) bool { return c.name == about.Name }) {
			found.charts = append(found.charts, chart{name: about.Name, values: readValues(filepath.Join(dir, about.Name+".yaml"))})
		}
		c := &found.charts[slices.IndexFunc(found.charts, func(c chart) bool { return c.name == about.Name })]
		c.versions = append(c.versions, about.Version)
		slices.SortFunc(c.versions, func(a, b string) int { return semver.MustParse(a).Compare(semver.MustParse(b)) })
	}
	if len(archives) == 0 || slices.ContainsFunc(found.charts, func(c chart) bool { return len(c.versions) != 2 }) {
		log.Fatalf("%s must hold two versions of each chart, as NAME-VERSION.tgz, and holds %q", dir, archives)
	}
	return found
}

func readValues(file string) json.RawMessage {
	text, err := os.ReadFile(file)
	if !os.IsNotExist(err) {
		testbed.ExitOn(err)
	}
	values := map[string]any{}
	testbed.ExitOn(yaml.Unmarshal(text, &values))
	encoded, err := json.Marshal(values)
	testbed.ExitOn(err)
	return encoded
}

func (c chart) archive(version int) string { return c.name + "-" + c.versions[version] + ".tgz" }

// publish has helm index a copy of the folder, so that the index is as heavy as a real one of these versions.
func (p *programs) publish(of *platform) *testbed.ChartRepository {
	repository, copied := testbed.NewChartRepository(testbed.ChartServerOptions{}), p.folder("repository")
	put := func(dir, name string) []byte {
		content, err := os.ReadFile(filepath.Join(dir, name))
		testbed.ExitOn(err)
		repository.Put(name, content)
		return content
	}
	for _, c := range of.charts {
		for version := range c.versions {
			p.write(filepath.Join(copied, c.archive(version)), put(of.dir, c.archive(version)))
		}
		p.write(p.valuesFile(c), c.values)
	}
	p.helm("repo", "index", copied)
	put(copied, "index.yaml")
	return repository
}

func (p *programs) valuesFile(c chart) string { return filepath.Join(p.dir, c.name+".values.json") }

// render returns the namespaces of the platform's releases, and what helm says that they hold.
func (p *programs) render(of *platform, version int) (objects []*unstructured.Unstructured) {
	for _, c := range of.charts {
		text := p.helm("template", c.name, filepath.Join(of.dir, c.archive(version)), "--namespace", c.name, "--values", p.valuesFile(c), "--include-crds", "--no-hooks")
		for _, o := range testbed.Parse(testbed.Standalone{}, fmt.Sprintf("kind: Namespace\napiVersion: v1\nmetadata: {name: %q}\n---\n%s", c.name, text)) {
			items := []unstructured.Unstructured{*o}
			if list, err := o.ToList(); o.IsList() && err == nil {
				items = list.Items
			}
			for _, item := range items {
				item.SetNamespace(cmp.Or(item.GetNamespace(), c.name)) // which the server ignores where the kind has none
				objects = append(objects, &item)
			}
		}
	}
	return objects
}
