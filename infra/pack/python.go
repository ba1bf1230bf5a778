package main

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
)

// pythonFolder is where jsii-pacmak writes, within npmFolder.
const pythonFolder = "dist/python"

func readPythonSources() (sources []file, err error) {
	folder := os.DirFS(path.Join(npmFolder, pythonFolder))
	if _, err := fs.Stat(folder, "setup.py"); err != nil {
		return nil, notCompiled(pythonFolder)
	}
	err = fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(folder, name)
		sources = append(sources, file{name, 0o644, data})
		return err
	})
	return sources, err
}

// sdist returns Python's source distribution, with the release's npm tarball in place of the one that jsii-pacmak
// made of the checkout. It needs no Python to build, unlike a wheel.
func (p *npmPackage) sdist(sources []file, tarball []byte) (file, error) {
	files := []file{{"PKG-INFO", 0o644, fmt.Appendf(nil, "Metadata-Version: 2.1\nName: %s\nVersion: %s\n", p.Name, p.Version)}}
	for _, source := range sources {
		if strings.HasSuffix(source.name, ".jsii.tgz") {
			source.data = tarball
		}
		files = append(files, source)
	}
	name := strings.ReplaceAll(p.Name, "-", "_") + "-" + p.Version
	return tarballOf(name+".tar.gz", name, files)
}
