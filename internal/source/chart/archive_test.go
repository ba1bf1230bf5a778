package chart

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

func TestZipsOfTheSameFilesGiveTheSameDigest(t *testing.T) {
	chart := testbed.NewChart("web", "1.0.0", map[string]string{"templates/a.yaml": "a"})
	want, err := Read(chart.Zip())
	check(t, err)
	for _, prefix := range []string{"", "./", "web/", `web\`} {
		moved := testbed.Chart{}
		for name, text := range chart {
			moved[prefix+name] = text
		}
		if got, err := Read(zipOf(t, moved)); err != nil || got.ResolvedVersion != want.ResolvedVersion {
			t.Errorf("a zip with the prefix %q gave %v %v, want %v", prefix, got.ResolvedVersion, err, want.ResolvedVersion)
		}
	}
	chart["templates/a.yaml"] = "b"
	if got, err := Read(chart.Zip()); err != nil || got.Digest == want.Digest {
		t.Errorf("a changed file gave %v %v", got.ResolvedVersion, err)
	}
}

// zipOf takes any names, unlike Chart.Zip.
func zipOf(t *testing.T, files map[string]string) []byte {
	var packed bytes.Buffer
	writer := zip.NewWriter(&packed)
	for name, text := range files {
		file, err := writer.Create(name)
		check(t, err)
		_, err = io.WriteString(file, text)
		check(t, err)
	}
	check(t, writer.Close())
	return packed.Bytes()
}

// tgzOf has this many files of one name and size.
func tgzOf(t *testing.T, count int, name string, size int) []byte {
	var packed bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	check(t, err)
	files, content := tar.NewWriter(zipper), make([]byte, size)
	for range count {
		check(t, files.WriteHeader(&tar.Header{Name: name, Size: int64(size)}))
		_, err := files.Write(content)
		check(t, err)
	}
	check(t, errors.Join(files.Close(), zipper.Close()))
	return packed.Bytes()
}

func TestBadArchives(t *testing.T) {
	good := web("1.0.0").Tgz()
	with := func(name, text string) []byte {
		return zipOf(t, testbed.NewChart("web", "1.0.0", map[string]string{name: text}))
	}
	overstated := zipOf(t, web("1.0.0"))
	copy(overstated[bytes.LastIndex(overstated, []byte("PK\x01\x02"))+24:], "\x00\x00\x00\x70")
	for _, test := range []struct {
		content []byte
		part    string
	}{
		{nil, "neither a .tgz nor a .zip"},
		{good[:len(good)/2], "damaged"},
		{web("1.0.0").Zip()[:40], "not a zip"},
		{tgzOf(t, 1, "web/charts/db/Chart.yaml", 0), "no Chart.yaml"},
		{zipOf(t, map[string]string{"values.yaml": ""}), "no Chart.yaml"},
		{with("Chart.yaml", "name: web"), "a name and a version"},
		{with("Chart.yaml", "name: [web"), "cannot read Chart.yaml"},
		{with(`..\a`, ""), "outside the chart"},
		{tgzOf(t, maxFiles+1, "web/a", 0), "limit of 20000 files"},
		{tgzOf(t, 101, "web/a", 1<<20), "limit of 100 MiB"},
		{overstated, "limit of 16 MiB"},
	} {
		if _, err := Read(test.content); err == nil || !strings.Contains(err.Error(), test.part) {
			t.Errorf("got %v, want %q", err, test.part)
		}
	}
}
