package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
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
	files, err := readFolder(dir, "manifests")
	if err == nil && len(files) == 0 {
		return nil, fmt.Errorf("the bundle %q holds no .yaml, .yml or .json file: %s", dir, bundleHint)
	}
	return files, err
}

// readFolder follows symbolic links, and fails on one that dangles or loops:
// the objects of a file that went missing from the package would be pruned.
func readFolder(dir, prefix string) ([]file, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []file
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		source, name := filepath.Join(dir, entry.Name()), path.Join(prefix, entry.Name())
		switch info, err := os.Stat(source); {
		case err != nil:
			return nil, err
		case info.IsDir():
			nested, err := readFolder(source, name)
			if err != nil {
				return nil, err
			}
			files = append(files, nested...)
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))):
			data, err := os.ReadFile(source)
			if err != nil {
				return nil, err
			}
			files = append(files, file{name: name, mode: 0o644, data: data})
		}
	}
	return files, nil
}
