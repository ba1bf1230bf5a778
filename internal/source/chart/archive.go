package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eksapply/eksapply/internal/source/bundle"
)

const (
	maxArchiveBytes = 16 << 20
	// maxUnpackedBytes is Helm's own limit.
	maxUnpackedBytes = 100 << 20
	maxFiles         = 20_000
)

var (
	errTooLarge     = fmt.Errorf("the chart is larger than the limit of %d MiB when unpacked", maxUnpackedBytes>>20)
	errTooManyFiles = fmt.Errorf("the chart has more than the limit of %d files", maxFiles)
	errNoChartFile  = errors.New("there is no Chart.yaml at the top of the chart; pack it with `helm package`")
)

// Archive is a chart as `helm package` writes it.
type Archive struct {
	ResolvedVersion
	Name string
	// Data is the .tgz.
	Data []byte
	// Listed is the digest in the repository's index, if that is another.
	Listed string
}

// Warnings are about an archive that is taken although it is in doubt.
func (a Archive) Warnings() []string {
	if a.Listed == "" {
		return nil
	}
	return []string{fmt.Sprintf("version %s of the chart %s has the digest %.19s, but its index lists %.19s: it is taken, as by Helm; tell its publisher, or check its content",
		a.Version, a.Name, a.Digest, a.Listed)}
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// Read checks a .tgz, or makes one of a .zip.
func Read(content []byte) (Archive, error) {
	if bytes.HasPrefix(content, []byte("PK\x03\x04")) {
		var err error
		if content, err = bundle.RepackChart(content); err != nil {
			return Archive{}, err
		}
	}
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
	return Archive{ResolvedVersion{about.Version, digestOf(content)}, about.Name, content, ""}, nil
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
		if _, name, _ := strings.Cut(strings.ReplaceAll(header.Name, `\`, "/"), "/"); name == "Chart.yaml" {
			if text, err = io.ReadAll(io.LimitReader(files, maxParsedBytes)); err != nil {
				return nil, fmt.Errorf("the chart's archive is damaged: %w", err)
			}
		}
	}
	return nil, errTooManyFiles
}
