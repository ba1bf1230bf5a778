package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// A file is one entry of the package. Its name is separated by slashes.
type file struct {
	name string
	mode fs.FileMode
	data []byte
}

// zipEpoch is the earliest time that a zip can hold.
var zipEpoch = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

func writeZip(target string, files []file) error {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: zipEpoch}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.data); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	if err := writeFile(target, buffer.Bytes(), 0o644); err != nil {
		return err
	}
	fmt.Printf("%x  %s\n", sha256.Sum256(buffer.Bytes()), target)
	return nil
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
