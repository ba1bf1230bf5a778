package bundle

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

// TestMain fixes the seed, which -rapid.seed overrides.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func anyValue(depth int) *rapid.Generator[any] {
	word := rapid.OneOf(rapid.StringMatching(`[ -z|é🙂\n\t]{0,12}`), rapid.SampledFrom([]string{"no", "0644", "1.30", "~", "a\n---\nb", "...", "="}))
	choices := []*rapid.Generator[any]{word.AsAny(), rapid.Int64().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil)}
	if depth > 0 {
		choices = append(choices, rapid.SliceOfN(anyValue(depth-1), 0, 3).AsAny(), rapid.MapOfN(word, anyValue(depth-1), 0, 3).AsAny())
	}
	return rapid.OneOf(choices...)
}

func TestAnyObjectsSurviveAnySaving(t *testing.T) {
	specs := rapid.SliceOfN(anyValue(3), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		var want []map[string]any
		var text string
		secret := rapid.String().Draw(t, "secret")
		for i, spec := range specs.Draw(t, "specs") {
			name := strings.Repeat("a", i+1)
			encoded, err := json.MarshalIndent(spec, " ", " ")
			if err != nil {
				t.Fatal(err)
			}
			text += manifest("example.com/v1", "Widget", "name: "+name, "secret: {{S}}\nspec: "+string(encoded))
			want = append(want, map[string]any{
				"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": name, "namespace": "default"}, "spec": spec, "secret": secret,
			})
		}
		save := savings[rapid.SampledFrom(slices.Sorted(maps.Keys(savings))).Draw(t, "saving")]
		plan, err := Load(Source{Text: []byte(save(text)), Secrets: texts{"{{S}}": secret}})
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, bodies(plan)); diff != "" {
			t.Fatal(diff)
		}
	})
}

// FuzzLoad wants of any bytes an InvalidInput without the secret, or objects that plan again to themselves.
func FuzzLoad(f *testing.F) {
	for _, seed := range []string{
		savedMap + "---\n" + savedRole, jsonMap + jsonRole, "kind: RoleList\napiVersion: v1\nitems:\n" + item(savedRole),
		configMap("a", "data: &a\n  {{A}}\n  s: {{S}}\nb: {<<: [*a], c: !!binary aGk=}"), savings["UTF-16LE"](savedMap),
		manifest("v1", "Secret", "generateName: a", "stringData: {a: 1}"), "name: a\nfeatures: [{gate: A, prune: [{apiVersion: v1}]}]",
	} {
		f.Add([]byte(seed))
	}
	const secret = "d41d8cd98f00b204"
	f.Fuzz(func(t *testing.T, text []byte) {
		_, settingsErr := ReadSettings(folder(texts{"applier.yaml": string(text)}))
		plan, err := Load(Source{Text: text, Replacements: texts{"{{A}}": "a: 1\n  b: 2"}, Secrets: texts{"{{S}}": secret}})
		for _, err := range []error{settingsErr, err} {
			if err != nil && (object.ClassOf(err) != object.InvalidInput || strings.Contains(err.Error(), secret)) {
				t.Fatal(err)
			}
		}
		if err != nil {
			return
		}
		for _, o := range plan.Objects {
			if line := o.LineOf("metadata.name"); line < 1 || strings.Contains(o.String(), secret) {
				t.Fatalf("%s is on line %d", o.Ref, line)
			}
			if token.Match(o.JSON) || o.Sensitive() { // a token can come of escapes, and a login is built only once
				continue
			}
			again, err := Load(Source{Text: o.JSON, Namespace: o.Namespace})
			if err != nil {
				t.Fatalf("%s: %v", o.JSON, err)
			}
			wantEqual(t, bodies(again), []map[string]any{o.Body().Object})
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	dir := b.TempDir()
	if err := testbed.Workload(dir, "shop", 250, "v1"); err != nil {
		b.Fatal(err)
	}
	source := Source{Files: os.DirFS(dir), Replacements: texts{"example.com/shop:v1": "example.com/shop:v2"}}
	b.ReportAllocs()
	for b.Loop() {
		if objects := len(mustLoad(b, source).Objects); objects != 2501 {
			b.Fatalf("planned %d objects", objects)
		}
	}
}
