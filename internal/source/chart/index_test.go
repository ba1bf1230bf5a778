package chart

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	yamlv3 "go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func indexOf(t testing.TB, text string) *index {
	name := filepath.Join(t.TempDir(), "index.yaml")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	x := &index{file}
	t.Cleanup(x.close)
	return x
}

// The scanners are tested without the fallback, which would hide their faults.
func TestScanningFindsWhatWasWritten(t *testing.T) {
	type described struct {
		Description string `json:"description" yaml:"description"`
		entry       `yaml:",inline"`
		Keywords    []string `json:"keywords" yaml:"keywords"`
	}
	lookalikes := rapid.SampledFrom([]string{"entries:", "web:", "- version: 9.9.9", "# no comment", "  ", "\n", "\n\n", `"`, "'", "{", strings.Repeat("long ", 30)})
	prose := rapid.Map(rapid.SliceOf(lookalikes), func(parts []string) string { return "a" + strings.Join(parts, "") })
	entries := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) described {
		version := rapid.SampledFrom([]string{"1.0", "1.2.3", "v2"}).Draw(t, "version")
		return described{prose.Draw(t, "description"), entry{version, "1234", []string{"web-" + version + ".tgz"}}, rapid.SliceOf(prose).Draw(t, "keywords")}
	}), 0, 4)
	charts := rapid.MapOfN(rapid.SampledFrom([]string{"web", "web-2", "true", "123", "entries"}), entries, 1, 5)
	rapid.Check(t, func(t *rapid.T) {
		all := charts.Draw(t, "charts")
		want := excerpt{names: slices.Sorted(maps.Keys(all))}
		for _, version := range all["web"] {
			want.entries = append(want.entries, version.entry)
		}
		for name, marshal := range map[string]func(any) ([]byte, error){"as Helm": yaml.Marshal, "indented": yamlv3.Marshal, "JSON": json.Marshal} {
			text, err := marshal(map[string]any{"apiVersion": "v1", "entries": all, "serverInfo": map[string]string{"web": "x"}})
			if err != nil {
				t.Fatal(err)
			}
			scan := scanYAML
			if name == "JSON" {
				scan = scanJSON
			}
			got, err := scan(bytes.NewReader(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))), "web")
			slices.Sort(got.names)
			if diff := cmp.Diff(want, got, cmp.AllowUnexported(excerpt{}), cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Fatalf("%s: %v\n%s\n%s", name, err, diff, text)
			}
		}
	})
}

func TestIndexesInOtherLayouts(t *testing.T) {
	for _, text := range []string{
		"\uFEFFentries:\n# all\n  'web': # ours\n\n  -\n    version: 1.0\n# too\n    urls: [a]\n",
		"---\nentries: # all\n  web: [{version: '1.0', urls: [a]}]\n",
		"entries:\n  db:\n  - urls: &same [a]\n  web:\n  - {version: '1.0', urls: *same}\n",
		"entries:\n  web: [\n    {version: '1.0', urls: [a]}\n  ]\n",
		"{entries: {web: [{version: '1.0', urls: [a]}]}}",
		"\n{\"entries\": {\"db\": null, \"web\": [{\"version\": \"1.0\", \"urls\": [\"a\"]}]}}",
	} {
		found, err := indexOf(t, text).search("web")
		if diff := cmp.Diff([]entry{{Version: "1.0", URLs: []string{"a"}}}, found.entries); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
}

func TestALargeIndexThatCannotBeCutSaysWhy(t *testing.T) {
	long := strings.Repeat("x", 3*maxParsedBytes)
	for _, text := range []string{
		"entries: {web: [{description: " + long + "}]}",
		"entries:\n  web:\n  - keywords:\n" + strings.Repeat("    - "+long[:1000]+"\n", maxParsedBytes/1000),
		`{"entries": {"db": [{"description": "` + long + `"}]}}`,
	} {
		if _, err := indexOf(t, text).search("web"); err == nil || !strings.Contains(err.Error(), "limit of 4 MiB") {
			t.Errorf("%.40q gave %v", text, err)
		}
	}
}

// largeIndex has 500 versions of each chart, of about a kilobyte each.
func largeIndex(t testing.TB, charts int, marshal func(any) ([]byte, error)) *index {
	var versions []map[string]any
	for i := range 500 {
		versions = append(versions, map[string]any{"version": fmt.Sprint("1.0.", i), "urls": []string{"a.tgz"}, "keywords": slices.Repeat([]string{strings.Repeat("k", 30)}, 32)})
	}
	entries := map[string]any{}
	for i := range charts {
		entries[fmt.Sprint("chart-", i)] = versions
	}
	text, err := marshal(map[string]any{"entries": entries})
	if err != nil {
		t.Fatal(err)
	}
	return indexOf(t, string(text))
}

func TestAnIndexTooLargeToDecodeWholeIsSearched(t *testing.T) {
	for _, marshal := range []func(any) ([]byte, error){yamlv3.Marshal, json.Marshal} {
		found, err := largeIndex(t, 9, marshal).search("chart-8")
		if err != nil || len(found.names) != 9 || len(found.entries) != 500 {
			t.Errorf("found %d charts and %d versions: %v", len(found.names), len(found.entries), err)
		}
	}
}

func BenchmarkSearchAnIndexOf100MB(b *testing.B) {
	for name, marshal := range map[string]func(any) ([]byte, error){"YAML": yamlv3.Marshal, "JSON": json.Marshal} {
		b.Run(name, func(b *testing.B) {
			index := largeIndex(b, 190, marshal)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := index.search("chart-99"); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
