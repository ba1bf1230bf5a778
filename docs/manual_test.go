// Package docs_test holds the manual to the files that it names.
package docs_test

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fence   = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")
	link    = regexp.MustCompile(`\]\(([^)]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub leaves these out of an anchor.
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Error(err)
	}
	return string(text)
}

func pages(t *testing.T) []string {
	t.Helper()
	found, _ := filepath.Glob("*.md") // the pattern is well-formed
	if len(found) == 0 {
		t.Fatal("the manual has no pages")
	}
	return append(found, "../README.md", "../infra/cdk/README.md")
}

func prose(t *testing.T, page string) string { return fence.ReplaceAllString(read(t, page), "") }

func anchors(t *testing.T, page string) (all []string) {
	for _, title := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return all
}

func TestLinksResolve(t *testing.T) {
	for _, page := range pages(t) {
		for _, found := range link.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.HasPrefix(found[1], "https://") {
				continue
			}
			file, anchor, _ := strings.Cut(found[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, which does not exist", page, found[1])
			}
		}
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	readme := read(t, "../README.md")
	for _, page := range pages(t) {
		if filepath.Dir(page) == "." && !strings.Contains(readme, "(docs/"+page+")") {
			t.Errorf("it lacks %s", page)
		}
	}
}

func TestAnExcerptIsInTheFileThatItNames(t *testing.T) {
	named, count := regexp.MustCompile(`(?s)^# (manifests/\S+)\n(.*)`), 0
	for _, page := range pages(t) {
		for _, block := range fence.FindAllStringSubmatch(read(t, page), -1) {
			if excerpt := named.FindStringSubmatch(block[2]); excerpt != nil {
				count++
				if !strings.Contains(read(t, "../"+excerpt[1]), excerpt[2]) {
					t.Errorf("%s shows what %s lacks:\n%s", page, excerpt[1], excerpt[2])
				}
			}
		}
	}
	if count == 0 {
		t.Error("the manual has no excerpt")
	}
}

// A block whose fence names a file of testdata is that event, or some fields of that answer.
func TestAnEventOrAnswerIsTheOneInTestdata(t *testing.T) {
	count := 0
	for _, page := range pages(t) {
		for _, block := range fence.FindAllStringSubmatch(read(t, page), -1) {
			file, named := strings.CutPrefix(block[1], "json ")
			if !named {
				continue
			}
			count++
			var shown, golden map[string]any
			if err := errors.Join(json.Unmarshal([]byte(block[2]), &shown), json.Unmarshal([]byte(read(t, "../"+file)), &golden)); err != nil {
				t.Fatalf("%s, %s: %v", page, file, err)
			}
			if strings.HasSuffix(file, ".answer.json") {
				maps.DeleteFunc(golden, func(field string, _ any) bool { return shown[field] == nil })
			}
			if !reflect.DeepEqual(shown, golden) {
				t.Errorf("%s shows\n%v\nand %s has\n%v", page, shown, file, golden)
			}
		}
	}
	if count == 0 {
		t.Error("the manual shows no event")
	}
}

// Renovate's patterns are RE2, as Go's are.
func TestTheRenovateRuleFindsTheGuidesRelease(t *testing.T) {
	var config struct {
		CustomManagers []struct{ MatchStrings []string }
	}
	for _, block := range fence.FindAllStringSubmatch(read(t, "lock.md"), -1) {
		if block[1] == "json" && json.Unmarshal([]byte(block[2]), &config) != nil {
			t.Fatal("it is no JSON")
		}
	}
	found := regexp.MustCompile(config.CustomManagers[0].MatchStrings[0]).FindStringSubmatch(read(t, "../manifests/platform/podinfo.yaml"))
	if len(found) == 0 || strings.Join(found[1:], " ") != "podinfo https://stefanprodan.github.io/podinfo 6.10.2" {
		t.Errorf("it finds %q", found)
	}
}
