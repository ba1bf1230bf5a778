package bundle

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/pkg/object"
)

type texts = map[string]string

func folder(files texts) fs.FS {
	mapped := fstest.MapFS{}
	for name, text := range files {
		mapped[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return mapped
}

func oneFile(text string) Source { return Source{Files: folder(texts{"a.yaml": text})} }

// load plans as the applier does: with the bundle's own settings.
func load(source Source) (plan *Plan, err error) {
	if source.Settings, err = ReadSettings(source.Files); err != nil {
		return nil, err
	}
	return Load(source)
}

func mustLoad(t testing.TB, source Source) *Plan {
	t.Helper()
	plan, err := load(source)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// wantFault returns the message of an InvalidInput that holds every part.
func wantFault(t *testing.T, source Source, parts ...string) string {
	t.Helper()
	_, err := load(source)
	if err == nil || object.ClassOf(err) != object.InvalidInput {
		t.Errorf("got %v, want an InvalidInput with %q", err, parts)
		return ""
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%.500q lacks %q", err, part)
		}
	}
	return err.Error()
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// manifest ends in a document boundary, and has rest on its fourth line.
func manifest(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s}\n%s\n---\n", apiVersion, kind, metadata, rest)
}

func configMap(name, rest string) string { return manifest("v1", "ConfigMap", "name: "+name, rest) }

func bodies(plan *Plan) (all []map[string]any) {
	for _, o := range plan.Objects {
		all = append(all, o.Body().Object)
	}
	return all
}

// field returns a top-level field as JSON.
func field(o *Object, name string) string {
	encoded, _ := json.Marshal(o.Body().Object[name])
	return string(encoded)
}
