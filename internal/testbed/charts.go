package testbed

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing/fstest"
	"time"

	"sigs.k8s.io/yaml"
)

// A Chart is the files of a Helm chart, by their paths in its folder.
type Chart map[string]string

// NewChart returns a chart with a Chart.yaml and these further files.
func NewChart(name, version string, files map[string]string) Chart {
	chart := Chart{"Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %q\n", name, version)}
	maps.Copy(chart, files)
	return chart
}

type chartMetadata struct {
	APIVersion string `json:"apiVersion"`
	Name       string `json:"name"`
	Version    string `json:"version"`
}

func (m chartMetadata) archive() string { return fmt.Sprintf("charts/%s-%s.tgz", m.Name, m.Version) }

func (c Chart) metadata() (about chartMetadata) {
	must(yaml.Unmarshal([]byte(c["Chart.yaml"]), &about))
	return about
}

// must is for what fails only if a test's own chart is malformed.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// Files returns the chart's files, each under a prefix such as "charts/web/".
func (c Chart) Files(prefix string) fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range c {
		files[prefix+name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	return files
}

// Tgz packs the chart as `helm package` does.
func (c Chart) Tgz() []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	files := tar.NewWriter(zipper)
	must(errors.Join(files.AddFS(c.Files(c.metadata().Name+"/")), files.Close(), zipper.Close()))
	return packed.Bytes()
}

// Zip packs the chart as CDK does an asset, with Chart.yaml at the root.
func (c Chart) Zip() []byte { return Zip(c.Files("")) }

// Zip packs a folder's content.
func Zip(folder fs.FS) []byte {
	var packed bytes.Buffer
	files := zip.NewWriter(&packed)
	must(errors.Join(files.AddFS(folder), files.Close()))
	return packed.Bytes()
}

// A ChartRepository serves an index.yaml and the charts in it.
type ChartRepository struct {
	*ChartServer
	files   map[string][]byte
	entries map[string][]indexEntry
}

type indexEntry struct {
	chartMetadata
	Digest string   `json:"digest"`
	URLs   []string `json:"urls"`
}

// StartChartRepository starts a repository that is closed when the test ends.
func StartChartRepository(t T, options ChartServerOptions) *ChartRepository {
	r := NewChartRepository(options)
	t.Cleanup(r.Close)
	return r
}

// NewChartRepository starts an empty repository that the caller closes.
func NewChartRepository(options ChartServerOptions) *ChartRepository {
	r := &ChartRepository{files: map[string][]byte{}, entries: map[string][]indexEntry{}}
	r.ChartServer = newChartServer(options, http.HandlerFunc(r.serveFile))
	return r
}

// Add publishes a chart under a relative URL, and returns its whole one.
func (r *ChartRepository) Add(chart Chart) string {
	name := chart.metadata().archive()
	address := r.Put(name, chart.Tgz())
	r.List(chart, name)
	return address
}

// List enters a chart in the index under any URL, in place of the same version.
func (r *ChartRepository) List(chart Chart, address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	about := chart.metadata()
	others := slices.DeleteFunc(r.entries[about.Name], func(e indexEntry) bool { return e.Version == about.Version })
	r.entries[about.Name] = append(others, indexEntry{about, fmt.Sprintf("%x", sha256.Sum256(chart.Tgz())), []string{address}})
	r.writeIndex()
}

// Remove takes a chart that Add published out of the index, and its archive away.
func (r *ChartRepository) Remove(chart Chart) {
	r.mu.Lock()
	defer r.mu.Unlock()
	about := chart.metadata()
	r.entries[about.Name] = slices.DeleteFunc(r.entries[about.Name], func(e indexEntry) bool { return e.Version == about.Version })
	delete(r.files, about.archive())
	r.writeIndex()
}

func (r *ChartRepository) writeIndex() {
	index, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "entries": r.entries})
	must(err)
	r.files["index.yaml"] = index
}

// Put serves any file, such as a zip or another index.yaml, and returns its URL.
func (r *ChartRepository) Put(name string, content []byte) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[name] = content
	return r.URL + "/" + name
}

// Downloads counts the requests for anything but the index.
func (r *ChartRepository) Downloads() int {
	return r.count(func(request Request) bool { return request.Path != "/index.yaml" })
}

func (r *ChartRepository) serveFile(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	content, ok := r.files[strings.TrimPrefix(request.URL.Path, "/")]
	r.mu.Unlock()
	if !ok {
		http.NotFound(w, request)
		return
	}
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
}
