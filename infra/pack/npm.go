package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
)

const npmFolder = "infra/cdk"

// npmPackage is the package for CDK. Its version is that of the whole release.
type npmPackage struct {
	Name, Version string
	Files         []string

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
	for _, pattern := range append([]string{"package.json", "README.md"}, p.Files...) {
		if pattern == "function" {
			continue
		}
		names, _ := fs.Glob(folder, pattern) // a malformed pattern matches nothing
		if len(names) == 0 {
			return nil, fmt.Errorf("%s has no %s: run this through `make release`, which compiles the package", npmFolder, pattern)
		}
		for _, name := range names {
			data, err := fs.ReadFile(folder, name)
			if err != nil {
				return nil, err
			}
			p.compiled = append(p.compiled, file{path.Join("package", name), 0o644, data})
		}
	}
	return p, nil
}

// tarball returns the package with a function's zip in it.
func (p *npmPackage) tarball(arch string, functionZip []byte) (file, error) {
	data, err := tarGzipped(slices.Concat(p.compiled, []file{{"package/function/eksapply-" + arch + ".zip", 0o644, functionZip}}))
	return file{p.Name + "-" + p.Version + ".tgz", 0o644, data}, err
}
