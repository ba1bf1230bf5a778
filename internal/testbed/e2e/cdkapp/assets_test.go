//go:build cdkapp

package cdkapp_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

// assets are the files and folders of a cloud assembly, by their keys in S3.
type assets map[string]string

func readAssets(t *testing.T, manifestFile string) assets {
	var manifest struct {
		Files map[string]struct {
			Source       struct{ Path string }
			Destinations map[string]struct{ ObjectKey string }
		}
	}
	must(t, json.Unmarshal(readFile(t, manifestFile), &manifest))
	all := assets{}
	for _, file := range manifest.Files {
		for _, destination := range file.Destinations {
			all[destination.ObjectKey] = filepath.Join(filepath.Dir(manifestFile), file.Source.Path)
		}
	}
	return all
}

// read returns what the CDK CLI would upload: a file as it is, and a folder as a zip.
func (a assets) read(t *testing.T, key string) []byte {
	info, err := os.Stat(a[key])
	must(t, err)
	if !info.IsDir() {
		return readFile(t, a[key])
	}
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	must(t, archive.AddFS(os.DirFS(a[key])))
	must(t, archive.Close())
	return content.Bytes()
}

func (a assets) publish(t *testing.T, account *testbed.AWS) {
	for key := range a {
		account.PutObject("cdk-hnb659fds-assets-"+accountID+"-"+testbed.Region, key, a.read(t, key))
	}
}

// unzip unpacks code or layers into one folder as Lambda does: a program runs only if the zip says that it may.
func (a assets) unzip(t *testing.T, keys ...string) (dir string) {
	dir = t.TempDir()
	for _, key := range keys {
		content := a.read(t, key)
		archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
		must(t, err)
		must(t, os.CopyFS(dir, archive))
	}
	return dir
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	must(t, err)
	return content
}
