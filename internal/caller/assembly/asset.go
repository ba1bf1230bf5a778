package assembly

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// Asset returns the local file or folder that will be at an address, or "".
func (a *App) Asset(address string) string { return a.assets[path.Base(address)] }

// OpenAsset reads an asset as it will be uploaded: a folder as a zip.
func OpenAsset(name string) (io.ReadCloser, error) {
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		return os.Open(name)
	}
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	err := errors.Join(addFollowingLinks(archive, name, ""), archive.Close())
	return io.NopCloser(&zipped), err
}

func addFollowingLinks(archive *zip.Writer, root, name string) error {
	file := filepath.Join(root, name)
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		entries, err := os.ReadDir(file)
		for _, entry := range entries {
			if err := addFollowingLinks(archive, root, path.Join(name, entry.Name())); err != nil {
				return err
			}
		}
		return err
	}
	content, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) { // CDK passes over a link that dangles
		return nil
	}
	entry, _ := archive.Create(name) // it writes to memory
	_, _ = entry.Write(content)
	return err
}

func (a *App) readAssets(folder, file string) error {
	var manifest struct {
		Files map[string]struct {
			Source       struct{ Path string }
			Destinations map[string]struct{ ObjectKey string }
		}
	}
	err := readJSON(filepath.Join(folder, file), &manifest)
	for _, asset := range manifest.Files {
		if !filepath.IsAbs(asset.Source.Path) { // as it is without staging
			asset.Source.Path = filepath.Join(folder, asset.Source.Path)
		}
		for _, destination := range asset.Destinations {
			a.assets[path.Base(destination.ObjectKey)] = asset.Source.Path
		}
	}
	return err
}
