package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

const npmFolder = "infra/cdk"

// npmPackage is the package for CDK. Its version is that of the whole release.
type npmPackage struct {
	Name, Version, License string
	Files                  []string

	compiled []file
}

// readNPMPackage reads what `npm pack` would, but for the function. That command's tarball
// differs with the umask and with Node.js.
func readNPMPackage() (*npmPackage, error) {
	folder := os.DirFS(npmFolder)
	manifest, err := fs.ReadFile(folder, "package.json")
	if err != nil {
		return nil, err
	}
	p := &npmPackage{}
	if err := json.Unmarshal(manifest, p); err != nil {
		return nil, fmt.Errorf("%s/package.json: %w", npmFolder, err)
	}
	if manifest, err = withCommand(manifest); err != nil {
		return nil, err
	}
	p.compiled = []file{{"package.json", 0o644, manifest}}
	for _, pattern := range append([]string{"README.md"}, p.Files...) {
		if pattern == "function" {
			continue
		}
		names, _ := fs.Glob(folder, pattern) // a malformed pattern matches nothing
		if len(names) == 0 {
			return nil, notCompiled(pattern)
		}
		for _, name := range names {
			data, err := fs.ReadFile(folder, name)
			if err != nil {
				return nil, err
			}
			p.compiled = append(p.compiled, file{name, 0o644, data})
		}
	}
	return p, nil
}

func notCompiled(name string) error {
	return fmt.Errorf("%s has no %s: run this through `make release`, which compiles the package", npmFolder, name)
}

// withCommand adds `npx eksapply`. If jsii saw it, Python's package would get a script that hides the real tool.
func withCommand(manifest []byte) ([]byte, error) {
	var fields map[string]json.RawMessage // the order within exports has a meaning
	if err := json.Unmarshal(manifest, &fields); err != nil {
		return nil, err
	}
	fields["bin"] = json.RawMessage(`{"eksapply": "lib/npx.js"}`)
	return json.MarshalIndent(fields, "", "  ")
}

// tarball returns the package with the functions' zips in it.
func (p *npmPackage) tarball(functions []file) (file, error) {
	return tarballOf(p.Name+"-"+p.Version+".tgz", "package", slices.Concat(p.compiled, functions))
}

// toolTarball returns the tool as a package that npm installs only on its own system.
func (p *npmPackage) toolTarball(t target, programs []file) (file, error) {
	nodeName := strings.NewReplacer("windows", "win32", "amd64", "x64").Replace
	system, cpu := nodeName(t.os), nodeName(t.arch)
	name := "eksapply-tool-" + system + "-" + cpu
	manifest, err := json.MarshalIndent(map[string]any{
		"name": name, "version": p.Version, "license": p.License, "os": []string{system}, "cpu": []string{cpu},
		"preferUnplugged": true, // or Yarn would keep the programs in a zip
	}, "", "  ")
	if err != nil {
		return file{}, err
	}
	return tarballOf(name+"-"+p.Version+".tgz", "package", append([]file{{"package.json", 0o644, manifest}}, programs...))
}

// tarballOf puts the files into one folder of an archive.
func tarballOf(name, folder string, files []file) (file, error) {
	files = slices.Clone(files)
	for i := range files {
		files[i].name = path.Join(folder, files[i].name)
	}
	data, err := tarGzipped(files)
	return file{name, 0o644, data}, err
}
