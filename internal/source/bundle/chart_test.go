package bundle

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func chartIn(folder string) texts {
	return texts{
		folder + "Chart.yaml":         "{apiVersion: v2, name: web, version: 1.0.0}",
		folder + ".helmignore":        "*.bak",
		folder + "values.yaml":        "host: {{HOST}}",
		folder + "templates/map.yaml": "{{- if .Values.on }}\r\nname: {{ .Release.Name }}-{{HOST}}\r\n{{- end }}",
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tgzOf(files texts, at time.Time) string {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	packed := tar.NewWriter(zipped)
	for name, text := range files {
		must(0, packed.WriteHeader(&tar.Header{Name: name, Size: int64(len(text)), ModTime: at}))
		must(io.WriteString(packed, text))
	}
	must(0, packed.Close())
	must(0, zipped.Close())
	return archive.String()
}

func zipOf(files texts) string {
	var archive bytes.Buffer
	packed := zip.NewWriter(&archive)
	for name, text := range files {
		must(io.WriteString(must(packed.Create(name)), text))
	}
	must(0, packed.Close())
	return archive.String()
}

// unpacked leaves out the top folder, as Helm does.
func unpacked(archive []byte) texts {
	files, packed := texts{}, tar.NewReader(must(gzip.NewReader(bytes.NewReader(archive))))
	for header, err := packed.Next(); err == nil; header, err = packed.Next() {
		_, name, _ := strings.Cut(header.Name, "/")
		files[name] = string(must(io.ReadAll(packed)))
	}
	return files
}

// onDisk makes a link of each text that starts with "-> ".
func onDisk(t *testing.T, files texts) string {
	root := t.TempDir()
	for name, text := range files {
		name = filepath.Join(root, name)
		must(0, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(0, os.Symlink(strings.ReplaceAll(target, "ROOT", root), name))
		} else {
			must(0, os.WriteFile(name, []byte(text), 0o600))
		}
	}
	return root
}

func TestAChartIsTheSameInEveryFormAndKeepsItsOwnBraces(t *testing.T) {
	plan := func(chart string, files texts) *Object {
		return onlyRelease(t, Source{Files: folder(with(files, texts{"a.yaml": release("chart: " + chart)})), Replacements: texts{"{{HOST}}": "replaced"}})
	}
	want := plan("./web", chartIn("web/"))
	for name, o := range map[string]*Object{
		"a folder":             plan("./.charts/web", chartIn(".charts/web/")),
		"a .tgz":               plan("./web.tgz", texts{"web.tgz": tgzOf(chartIn("web/"), time.Now())}),
		"a zip of the folder":  plan("./web.zip", texts{"web.zip": zipOf(with(chartIn("web/"), texts{"__MACOSX/web/._Chart.yaml": ""}))}),
		"a zip of its content": plan("./web.ZIP", texts{"web.ZIP": zipOf(with(chartIn(""), texts{"old.bak": ""}))}),
	} {
		t.Run(name, func(t *testing.T) {
			wantEqual(t, unpacked(o.Release.Archive), chartIn(""))
			wantEqual(t, string(o.JSON), string(want.JSON))
		})
	}
	root := onDisk(t, with(chartIn("web/"), texts{"a.yaml": release("chart: ./web")}))
	wantEqual(t, onlyRelease(t, Source{Files: os.DirFS(root)}).Release.Archive, want.Release.Archive)
}

func TestHelmignoreIsReadAsHelmReadsIt(t *testing.T) {
	all := []string{"a.txt", "ci/a.txt", "docs/ci", "docs/deep/a.md", "templates/_helpers.tpl"}
	for rules, want := range map[string][]string{
		"":                          all,
		"\ufeff*.txt\r\n# docs\r\n": {"docs/ci", "docs/deep/a.md", "templates/_helpers.tpl"},
		"/a.txt":                    all[1:],
		" ci/ ":                     {"a.txt", "docs/ci", "docs/deep/a.md", "templates/_helpers.tpl"},
		"ci":                        {"a.txt", "docs/deep/a.md", "templates/_helpers.tpl"},
		"docs/*":                    {"a.txt", "ci/a.txt", "templates/_helpers.tpl"},
		"deep/a.md":                 all,
		"![aC.]*":                   {"a.txt"},
	} {
		files := texts{"a.yaml": release("chart: ./web"), "web/Chart.yaml": "", "web/.helmignore": rules, "web/templates/.swap": ""}
		for _, name := range all {
			files["web/"+name] = ""
		}
		got := slices.Sorted(maps.Keys(unpacked(onlyRelease(t, Source{Files: folder(files)}).Release.Archive)))
		if !slices.Equal(got, append([]string{".helmignore", "Chart.yaml"}, want...)) {
			t.Errorf("%q leaves %v, want %v", rules, got, want)
		}
	}
}

func TestLinksAreFollowedOnlyInsideTheBundle(t *testing.T) {
	base := with(chartIn("bundle/web/"), with(chartIn("outside/"), texts{
		"bundle/a.yaml": release("chart: ./web", "valuesFiles: [.v/v.txt]"), "bundle/.shared/v.txt": "a: 1", "bundle/.v": "-> .shared",
	}))
	source := func(more texts) Source { return Source{Files: os.DirFS(onDisk(t, with(base, more)) + "/bundle")} }

	o := onlyRelease(t, source(texts{"bundle/web/files": "-> ../.v", "bundle/web/secret.bak": "-> ../../outside/values.yaml"}))
	wantEqual(t, unpacked(o.Release.Archive), with(chartIn(""), texts{"files/v.txt": "a: 1"}))
	wantEqual(t, string(o.Release.Values), `{"a":1}`)

	for cause, more := range map[string]texts{
		"holds key, which leads out of the bundle":    {"bundle/web/key": "-> ../../outside/values.yaml"},
		"holds files, which leads out of the bundle":  {"bundle/web/files": "-> ROOT/outside"},
		"names .v/v.txt, which leads out":             {"bundle/.shared/v.txt": "-> ../../outside/values.yaml"},
		"names ./far, which leads out":                {"bundle/far": "-> ../outside", "bundle/a.yaml": release("chart: ./far")},
		"holds templates/up, which is a link to a fo": {"bundle/web/templates/up": "-> .."},
		"holds self, which is a link that cannot":     {"bundle/web/self": "-> self"},
		"holds gone, which is not in the bundle":      {"bundle/web/gone": "-> nothing"},
	} {
		wantFault(t, source(more), cause, "a.yaml:")
	}
}

func TestBadAndHugeChartsAreRefused(t *testing.T) {
	crowd, large := chartIn("web/"), strings.Repeat(" ", 16<<20)
	for i := range maxChartFiles {
		crowd[fmt.Sprint("web/", i)] = ""
	}
	whole := tgzOf(chartIn("web/"), time.Time{})
	for _, test := range []struct {
		chart string
		files texts
		cause string
	}{
		{"./web", with(chartIn("web/"), texts{"web/.helmignore": "a\n**/b"}), "holds .helmignore, which has a pattern on line 2"},
		{"./web", with(chartIn("web/"), texts{"web/big": large + " "}), "holds big, which is larger than the limit of 16 MiB"},
		{"./web", with(chartIn("web/"), texts{"web/a": large, "web/b": large, "web/c": large, "web/d": large}), "past the limit of 64 MiB"},
		{"./web.txt", texts{"web.txt": whole}, "is not a chart's folder, a .tgz or a .zip"},
		{"./web.tgz", texts{"web.tgz": "version https://git-lfs"}, "is not a .tgz"},
		{"./web.tgz", texts{"web.tgz": whole[:len(whole)/2]}, "is not a whole .tgz"},
		{"./web.tgz", texts{"web.tgz": tgzOf(texts{"Chart.yaml": ""}, time.Time{})}, "no Chart.yaml in its top folder"},
		{"./web.tgz", texts{"web.tgz": tgzOf(texts{"web/big": large + " "}, time.Time{})}, "larger than the limit of 16 MiB"},
		{"./web.tgz", texts{"web.tgz": tgzOf(crowd, time.Time{})}, "limit of 10000 files"},
		{"./web.zip", texts{"web.zip": whole}, "is not a zip"},
		{"./web.zip", texts{"web.zip": zipOf(texts{"values.yaml": ""})}, "no Chart.yaml"},
		{"./web.zip", texts{"web.zip": zipOf(texts{"Chart.yaml": "", "../a": ""})}, "outside the chart"},
		{"./web.zip", texts{"web.zip": zipOf(texts{"Chart.yaml": "", "big": large + " "})}, "larger than the limit of 16 MiB"},
		{"./web.zip", texts{"web.zip": zipOf(crowd)}, "limit of 10000 files"},
	} {
		wantFault(t, Source{Files: folder(with(test.files, texts{"a.yaml": release("chart: " + test.chart)}))}, test.cause, "a.yaml:5]")
	}
}

func TestAChartThatNoReleaseNamesIsAnError(t *testing.T) {
	files := with(chartIn("charts/web/"), with(chartIn("charts/web/charts/sub/"), texts{"chart.yaml": release("chart: ./charts/web")}))
	onlyRelease(t, Source{Files: folder(files)})
	wantFault(t, Source{Files: folder(with(files, chartIn("charts/db/")))}, "chart: ./charts/db", "[charts/db/Chart.yaml:1]")
	wantFault(t, Source{Files: folder(with(files, texts{"chart.yaml": release("chart: charts/web", "repository: https://example.com")}))}, "[charts/web/Chart.yaml:1]")
}
