package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/ignore"
)

const (
	chartFile     = "Chart.yaml"
	maxChartFiles = 10_000
)

var (
	errNoChart      = errors.New("is not a chart: it has no " + chartFile)
	errTooManyFiles = limitError(fmt.Sprintf("has more than the limit of %d files and folders", maxChartFiles))
)

// localChart is a chart that the bundle holds.
type localChart struct {
	archive []byte
	// digest covers the names and the content of its files, and not how or when they were packed.
	digest  string
	version string
}

// chartFiles sums a chart up, file by file.
type chartFiles struct {
	sums    map[string][sha256.Size]byte
	version string
}

func newChartFiles() *chartFiles { return &chartFiles{sums: map[string][sha256.Size]byte{}} }

func (f *chartFiles) add(name string, content []byte) {
	if f.sums[name] = sha256.Sum256(content); name == chartFile {
		var about struct{ Version string }
		_ = yaml.Unmarshal(content, &about) // Helm says what is wrong with it
		f.version = about.Version
	}
}

func (f *chartFiles) chart(archive []byte) localChart {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(f.sums)) {
		fmt.Fprintf(sum, "%q %x\n", name, f.sums[name])
	}
	return localChart{archive, fmt.Sprintf("sha256:%x", sum.Sum(nil)), f.version}
}

func (l *loader) readChart(o *Object, written string) (chart localChart, err error) {
	found, err := l.locate(o, "spec.chart", written)
	if err != nil {
		return chart, err
	}
	if chart, known := l.charts[found.real]; known {
		return chart, nil
	}
	if found.IsDir() {
		chart, err = packChart(l.source.Files, found.real, &l.carried)
	} else {
		chart, err = readPackedChart(found, &l.carried)
	}
	if err != nil {
		return chart, atPath("spec.chart", written, err)
	}
	l.charts[found.real] = chart
	return chart, nil
}

// packChart makes the same .tgz of the same files, whatever their times and modes.
func packChart(files fs.FS, folder string, carried *budget) (localChart, error) {
	members, err := chartMembers(files, folder)
	if err != nil {
		return localChart{}, err
	}
	var archive bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&archive, gzip.BestSpeed) // the level is valid
	packed, summed := tar.NewWriter(zipped), newChartFiles()
	for _, member := range members {
		name := strings.TrimPrefix(member.name, folder+"/")
		content, err := carried.readFrom(files, member)
		if err != nil {
			return localChart{}, inMember(name, err)
		}
		summed.add(name, content)
		if err := packed.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o644, Size: int64(len(content))}); err != nil {
			return localChart{}, inMember(name, fmt.Errorf("cannot be packed: %w", err))
		}
		_, _ = packed.Write(content) // Close repeats the error
	}
	err = errors.Join(packed.Close(), zipped.Close())
	return summed.chart(archive.Bytes()), err
}

func inMember(name string, err error) error { return fmt.Errorf("holds %s, which %w", name, err) }

// chartMembers lists the files that Helm would load from a folder.
func chartMembers(files fs.FS, folder string) (members []located, err error) {
	if !isChart(files, folder) {
		return nil, errNoChart
	}
	ignored, err := readHelmignore(files, folder)
	if err != nil {
		return nil, inMember(ignore.HelmIgnore, err)
	}
	root, err := find(files, folder)
	if err != nil {
		return nil, err
	}
	seen := 0
	var walk func(inside string, trail []string) error
	walk = func(inside string, trail []string) error {
		entries, err := fs.ReadDir(files, trail[len(trail)-1])
		if err != nil {
			return fmt.Errorf("cannot be read: %w", err)
		}
		for _, entry := range entries {
			name := path.Join(inside, entry.Name())
			member, err := find(files, path.Join(folder, name))
			if err != nil { // an ignored link may lead anywhere, and to a folder as well as to a file
				member = root
			}
			if entry.Name() == ".git" || ignored.Ignore(name, member) {
				continue
			}
			seen++
			switch {
			case seen > maxChartFiles:
				return errTooManyFiles
			case err != nil:
				return inMember(name, err)
			case !member.IsDir():
				members = append(members, member)
			case slices.Contains(trail, member.real):
				return inMember(name, errors.New("is a link to a folder that holds it"))
			default:
				if err := walk(name, append(trail, member.real)); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err = walk("", []string{root.real})
	return members, err
}

// isChart minds the case of the name also where the file system does not.
func isChart(files fs.FS, folder string) bool {
	if _, err := fs.Stat(files, path.Join(folder, chartFile)); err != nil {
		return false
	}
	entries, _ := fs.ReadDir(files, folder) // whoever reads the folder next reports it
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == chartFile })
}

func readPackedChart(found located, carried *budget) (localChart, error) {
	content, err := carried.read(found)
	switch name := strings.ToLower(found.name); {
	case err != nil:
		return localChart{}, err
	case strings.HasSuffix(name, ".zip"):
		return repackZip(content, carried)
	case strings.HasSuffix(name, ".tgz"), strings.HasSuffix(name, ".tar.gz"):
		return readTgz(content, carried)
	}
	return localChart{}, errors.New("is not a chart's folder, a .tgz or a .zip")
}

func readTgz(content []byte, carried *budget) (localChart, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return localChart{}, fmt.Errorf("is not a .tgz: %w", err)
	}
	// Headers can be as large as files, and are not counted with them.
	packed, summed := tar.NewReader(io.LimitReader(unzipped, 2*maxBundleBytes)), newChartFiles()
	for range maxChartFiles {
		header, err := packed.Next()
		if errors.Is(err, io.EOF) {
			if _, found := summed.sums[chartFile]; !found {
				return localChart{}, fmt.Errorf("%w in its top folder; `helm package` makes one", errNoChart)
			}
			return summed.chart(content), nil
		}
		if err != nil {
			return localChart{}, fmt.Errorf("is not a whole .tgz: %w", err)
		}
		if header.FileInfo().IsDir() || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		_, name, _ := strings.Cut(slashed(header.Name), "/")
		if err := carried.spend(header.Size); err != nil {
			return localChart{}, inMember(header.Name, err)
		}
		member := make([]byte, header.Size)
		if _, err := io.ReadFull(packed, member); err != nil {
			return localChart{}, fmt.Errorf("is not a whole .tgz: %w", err)
		}
		summed.add(path.Clean(name), member)
	}
	return localChart{}, errTooManyFiles
}
