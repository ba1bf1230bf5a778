package chart

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxArchiveBytes = 16 << 20
	// maxUnpackedBytes is Helm's own limit.
	maxUnpackedBytes = 100 << 20
	maxFiles         = 20_000
	maxNameBytes     = 1024
)

var (
	errTooLarge     = fmt.Errorf("the chart is larger than the limit of %d MiB when unpacked", maxUnpackedBytes>>20)
	errTooManyFiles = fmt.Errorf("the chart has more than the limit of %d files", maxFiles)
	errNoChartFile  = errors.New("there is no Chart.yaml at the top of the chart; pack it with `helm package`")
)

// Archive is a chart as `helm package` writes it.
type Archive struct {
	Edition
	Name string
	// Data is the .tgz.
	Data []byte
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// Read checks a .tgz, or makes one of a .zip.
func Read(content []byte) (Archive, error) {
	if bytes.HasPrefix(content, []byte("PK\x03\x04")) {
		files, err := openZip(content)
		if err != nil {
			return Archive{}, err
		}
		return Pack(files)
	}
	var plain io.Reader
	plain, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return Archive{}, errors.New("this is neither a .tgz nor a .zip; check the address")
	}
	limited := &io.LimitedReader{R: plain, N: maxUnpackedBytes + 1}
	text, err := findChartFile(tar.NewReader(limited))
	if limited.N == 0 {
		err = errTooLarge
	}
	if err != nil {
		return Archive{}, err
	}
	var about struct{ Name, Version string }
	if err := yaml.Unmarshal(text, &about); err != nil {
		return Archive{}, fmt.Errorf("cannot read Chart.yaml: %w", err)
	}
	if about.Name == "" || about.Version == "" {
		return Archive{}, errors.New("the chart needs a name and a version in Chart.yaml")
	}
	return Archive{Edition{about.Version, digestOf(content)}, about.Name, content}, nil
}

// findChartFile reads to the end, so that what is damaged or too large is refused here.
func findChartFile(files *tar.Reader) (text []byte, err error) {
	for range maxFiles + 1 {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF) && text == nil:
			return nil, errNoChartFile
		case errors.Is(err, io.EOF):
			return text, nil
		case err != nil:
			return nil, fmt.Errorf("the chart's archive is damaged: %w", err)
		case header.Size > maxUnpackedBytes:
			return nil, errTooLarge
		}
		_, name, _ := strings.Cut(slashed(header.Name), "/")
		if err := checkName(header.Name); err != nil {
			return nil, err
		}
		if name == "Chart.yaml" {
			if text, err = io.ReadAll(io.LimitReader(files, maxParsedBytes)); err != nil {
				return nil, fmt.Errorf("the chart's archive is damaged: %w", err)
			}
		}
	}
	return nil, errTooManyFiles
}

func slashed(name string) string { return strings.ReplaceAll(name, `\`, "/") }

func checkName(name string) error {
	switch {
	case len(name) > maxNameBytes:
		return fmt.Errorf("a file's name is longer than the limit of %d bytes", maxNameBytes)
	case !filepath.IsLocal(slashed(name)):
		return fmt.Errorf("the file %q lies outside the chart", name)
	}
	return nil
}

// openZip returns the folder that holds Chart.yaml: the zip's root, as in a CDK asset, or one below.
func openZip(content []byte) (fs.FS, error) {
	// The reader would allocate every entry before it could be asked how many there are.
	if bytes.Count(content, []byte("PK\x01\x02")) > maxFiles {
		return nil, errTooManyFiles
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if archive == nil {
		return nil, fmt.Errorf("the chart's archive is damaged: %w", err)
	}
	for _, entry := range archive.File {
		if err := checkName(entry.Name); err != nil {
			return nil, err
		}
	}
	// tar writes an entry for the root, which the reader would take for a malformed name.
	archive.File = slices.DeleteFunc(archive.File, func(entry *zip.File) bool { return path.Clean(entry.Name) == "." })
	for _, pattern := range []string{"Chart.yaml", "*/Chart.yaml"} {
		if found, _ := fs.Glob(archive, pattern); len(found) == 1 {
			return fs.Sub(archive, path.Dir(found[0]))
		}
	}
	return nil, errNoChartFile
}
