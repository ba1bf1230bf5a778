package bundle

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// RepackChart makes the .tgz of a zipped chart that was downloaded, as of one in the bundle.
func RepackChart(zipped []byte) ([]byte, error) {
	chart, err := repackZip(zipped, &budget{})
	if err != nil {
		return nil, fmt.Errorf("the download %w", err)
	}
	return chart.archive, nil
}

// repackZip takes a zip of a chart's folder, or of its content.
func repackZip(content []byte, carried *budget) (localChart, error) {
	// The reader would allocate every entry before it could be asked how many there are.
	if bytes.Count(content, []byte("PK\x01\x02")) > maxChartFiles {
		return localChart{}, errTooManyFiles
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if archive == nil {
		return localChart{}, fmt.Errorf("is not a zip: %w", err)
	}
	folder, implied := "", 0
	for _, entry := range archive.File {
		entry.Name = slashed(entry.Name) // or a folder would list it under its whole path
		name := path.Clean(entry.Name)
		if !fs.ValidPath(name) || entry.Mode()&fs.ModeSymlink != 0 {
			return localChart{}, inMember(entry.Name, errors.New("is a link, or names a path outside the chart"))
		}
		// It also makes an entry of every folder that a name implies.
		implied += strings.Count(name, "/") * len(name)
		if implied > maxBundleBytes {
			return localChart{}, errTooManyFiles
		}
		if path.Base(name) == chartFile && strings.Count(name, "/") <= 1 && folder != "." {
			folder = path.Dir(name)
		}
	}
	archive.File = slices.DeleteFunc(archive.File, func(entry *zip.File) bool { return path.Clean(entry.Name) == "." })
	return packChart(archive, folder, carried)
}
