package main

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A file is one entry of the package. Its name is separated by slashes.
type file struct {
	name string
	mode fs.FileMode
	data []byte
}

func writeZip(target string, files []file) error {
	data, err := zipped(files)
	if err != nil {
		return err
	}
	if err := writeFile(target, data, 0o644); err != nil {
		return err
	}
	fmt.Print(checksumLine(target, data))
	return nil
}

// checksumLine is what sha256sum prints, and reads with --check.
func checksumLine(name string, data []byte) string {
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(data), name)
}

func writeDir(dir string, files []file) error {
	// A manifest left from an earlier build would be applied with the new ones.
	if _, err := os.Stat(filepath.Join(dir, "manifests")); err == nil {
		return fmt.Errorf("%q already holds manifests: give an empty folder", dir)
	}
	for _, f := range files {
		if err := writeFile(filepath.Join(dir, filepath.FromSlash(f.name)), f.data, f.mode); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(target string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(target, data, mode); err != nil {
		return err
	}
	// Lambda runs as another user, so the umask must have no say.
	return os.Chmod(target, mode)
}
