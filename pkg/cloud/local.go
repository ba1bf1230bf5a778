package cloud

import (
	"os"
	"path/filepath"

	"github.com/eksapply/eksapply/internal/source/download"
	"github.com/eksapply/eksapply/pkg/object"
)

// Local returns what Fetch will, once CDK has uploaded a file or, as a zip, a folder.
func Local(name string) (_ Download, err error) {
	if info, _ := os.Stat(name); info != nil && info.IsDir() {
		folder := Download{archive: os.DirFS(name)}
		folder.bundle, err = bundleIn(folder.archive)
		return folder, err
	}
	file, err := os.Open(name)
	if err != nil {
		return Download{}, object.InvalidInput.Errorf("cannot read the asset: %w", err)
	}
	defer file.Close()
	return unpack(download.File{ReadCloser: file, Shown: filepath.ToSlash(name)})
}
