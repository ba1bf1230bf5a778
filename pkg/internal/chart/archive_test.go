package chart

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/pkg/internal/testbed"
)

func namesIn(t *testing.T, archive Archive) (names []string) {
	plain, err := gzip.NewReader(bytes.NewReader(archive.Data))
	check(t, err)
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return names
		}
		check(t, err)
		names = append(names, strings.TrimPrefix(header.Name, "chart/"))
	}
}

func TestPackingHonoursHelmignore(t *testing.T) {
	files := map[string]string{".helmignore": "\uFEFF*.bak\r\n# notes\n\n.git/\n/top.txt\ndocs/*.md\nlogs/\n"}
	kept := []string{".helmignore", "Chart.yaml", "files/docs/a.md", "files/logs", "files/top.txt", "templates/a.yaml"}
	for _, name := range append([]string{".git/HEAD", "docs/a.md", "files/a.bak", "templates/.a.yaml.swp", "top.txt"}, kept[2:]...) {
		files[name] = "x"
	}
	archive, err := Pack(testbed.NewChart("web", "1.0.0", files).Files(""))
	check(t, err)
	if diff := cmp.Diff(kept, namesIn(t, archive)); diff != "" {
		t.Error(diff)
	}
}

func TestTheSameFilesGiveTheSameDigest(t *testing.T) {
	chart := testbed.NewChart("web", "1.0.0", map[string]string{"templates/a.yaml": "a"})
	folder := chart.Files("")
	folder["Chart.yaml"].ModTime, folder["Chart.yaml"].Mode = time.Now(), 0o755
	want, err := Pack(folder)
	check(t, err)
	for _, prefix := range []string{"", "./", "web/", `web\`} {
		moved := testbed.Chart{}
		for name, text := range chart {
			moved[prefix+name] = text
		}
		if got, err := Read(zipOf(t, moved)); err != nil || got.Edition != want.Edition {
			t.Errorf("a zip with the prefix %q gave %v %v, want %v", prefix, got.Edition, err, want.Edition)
		}
	}
	chart["templates/a.yaml"] = "b"
	if got, err := Read(chart.Zip()); err != nil || got.Digest == want.Digest {
		t.Errorf("a changed file gave %v %v", got.Edition, err)
	}
}

// zipOf takes any names, unlike Chart.Zip. One that ends in @ is a link.
func zipOf(t *testing.T, files map[string]string) []byte {
	var packed bytes.Buffer
	writer := zip.NewWriter(&packed)
	for name, text := range files {
		header := &zip.FileHeader{Name: name}
		if strings.HasSuffix(name, "@") {
			header.SetMode(fs.ModeSymlink)
		}
		file, err := writer.CreateHeader(header)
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
	deep := web("1.0.0")
	for i := range 100 {
		deep[fmt.Sprint(i, strings.Repeat("/a", 400))] = ""
	}
	for _, test := range []struct {
		content []byte
		part    string
	}{
		{nil, "neither a .tgz nor a .zip"},
		{good[:len(good)/2], "damaged"},
		{web("1.0.0").Zip()[:40], "damaged"},
		{tgzOf(t, 1, "web/charts/db/Chart.yaml", 0), "no Chart.yaml"},
		{zipOf(t, map[string]string{"values.yaml": ""}), "no Chart.yaml"},
		{with("Chart.yaml", "name: web"), "a name and a version"},
		{with("Chart.yaml", "name: [web"), "cannot read Chart.yaml"},
		{with(".helmignore", "**/a"), "in .helmignore"},
		{tgzOf(t, 1, "web/../../a", 0), "outside the chart"},
		{with(`..\a`, ""), "outside the chart"},
		{with("a@", "/etc"), "no plain file"},
		{with(strings.Repeat("a/", 600), ""), "limit of 1024 bytes"},
		{tgzOf(t, maxFiles+1, "web/a", 0), "limit of 20000 files"},
		{zipOf(t, deep), "limit of 20000 files"},
		{tgzOf(t, 101, "web/a", 1<<20), "limit of 100 MiB"},
		{overstated, "limit of 100 MiB"},
	} {
		if _, err := Read(test.content); err == nil || !strings.Contains(err.Error(), test.part) {
			t.Errorf("got %v, want %q", err, test.part)
		}
	}
}
