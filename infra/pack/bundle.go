package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"github.com/eksapply/eksapply/pkg/applier"
)

const bundleHint = "set BUNDLE to a folder of manifests"

// readBundle returns the files that the function would read from dir, in path order: none without a dir.
// Whatever else lies there, such as .git or .env, stays out of the package.
func readBundle(dir string) ([]file, error) {
	if dir == "" {
		return nil, nil
	}
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the bundle %q does not exist: %s", dir, bundleHint)
	case err != nil:
		return nil, err
	case !info.IsDir():
		return nil, fmt.Errorf("the bundle %q is a file: %s", dir, bundleHint)
	}
	folder := os.DirFS(dir)
	names, err := applier.BundleFiles(folder)
	if err != nil {
		return nil, fmt.Errorf("the bundle %q: %w", dir, err)
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("the bundle %q holds no .yaml, .yml or .json file: %s", dir, bundleHint)
	}
	files := make([]file, len(names))
	for i, name := range names {
		data, err := fs.ReadFile(folder, name)
		if err != nil {
			return nil, err
		}
		files[i] = file{name: path.Join("manifests", name), mode: 0o644, data: data}
	}
	return files, nil
}
