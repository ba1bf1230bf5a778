package inventory

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

func decode(t *testing.T, text []byte) *Record {
	t.Helper()
	stored := storedRecord{Record: &Record{}}
	must(t, json.Unmarshal(text, &stored))
	return stored.flat()
}

func TestAReleasesObjectsAreStoredInsideItsEntry(t *testing.T) {
	web, db := marks.ReleaseRef("shop", "web"), marks.ReleaseRef("shop", "db")
	config := object.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "shop", Name: "config"}
	crd := object.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: "widgets.example.com"}
	record := &Record{
		Set:     "shop",
		Entries: []Entry{{Ref: web}, {Ref: config, Role: Patcher}, {Ref: db}},
		Members: []Entry{{Ref: config, Of: web, Role: Owner}, {Ref: crd, Of: web, Shared: true}, {Ref: crd, Of: db, Shared: true}},
	}
	text, err := json.Marshal(nest(record))
	must(t, err)
	if diff := cmp.Diff(record, decode(t, text)); diff != "" {
		t.Error(diff)
	}
	var flat struct{ Entries []Entry }
	must(t, json.Unmarshal(text, &flat))
	if diff := cmp.Diff(record.Entries, flat.Entries); diff != "" {
		t.Errorf("a function that knows no members would prune them:\n%s", diff)
	}
}

func TestTheManifestThatAnEarlierRollbackCouldNotReachStaysUnmet(t *testing.T) {
	for entry, want := range map[string]string{
		`"uid": "1", "earlier": ["small", "large"]`:                      "small",
		`"uid": "1", "earlier": ["small", "large"], "manifest": "large"`: "",
		`"earlier": ["small", "large"]`:                                  "",
		`"uid": "1"`:                                                     "",
	} {
		if got := decode(t, []byte(`{"entries": [{`+entry+`}]}`)).Entries[0].Unmet; got != want {
			t.Errorf("%s: got %q, want %q", entry, got, want)
		}
	}
}
