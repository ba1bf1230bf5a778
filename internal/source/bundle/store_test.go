package bundle

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/eksapply/eksapply/pkg/object"
)

const anyRoom = 1 << 20

// platformSource has each thing that a stored plan must carry.
func platformSource(password string) Source {
	return Source{
		Files: folder(texts{
			"applier.yaml": "name: platform\nadopt: true\nmaxPrune: 3\nrestart: [{apiVersion: apps/v1, kind: Deployment, namespace: default, name: web}]",
			"a.yaml": manifest("v1", "Secret", "name: login", "stringData: {password: '{{PASSWORD}}', url: 'db://u:{{PASSWORD}}@db', plain: text}") +
				manifest("v1", "ConfigMap", "name: patch, annotations: {old: null, eksapply.io/after: Secret/login}", "data: {html: '<a & b>', tag: '{{TAG}}'}") +
				manifest("v1", "Namespace", "name: shop", "") +
				manifest("example.com/v1", "Widget", "name: w, namespace: shop", "spec: {big: 9007199254740993, ratio: 1.5, key: '{{PASSWORD}}'}") +
				manifest("eksapply.io/v1", "HelmRelease", "name: own", "spec: {chart: ./own, wait: true, timeout: 90s, valuesFiles: [./values.yaml], values: {key: '{{PASSWORD}}'}}"),
			"post-helm-b.yaml": manifest("eksapply.io/v1", "HelmRelease", "name: far",
				"spec: {chart: far, repository: 'https://charts.example.com', version: 1.0.0, credentials: {username: robot, password: '{{PASSWORD}}'}}"),
			"own/Chart.yaml": "{apiVersion: v2, name: own, version: 1.0.0}",
			"values.yaml":    "fromFile: 'x{{PASSWORD}}'\nsize: 3",
		}),
		Replacements: texts{"{{TAG}}": "1.2"}, Secrets: texts{"{{PASSWORD}}": password, "{{UNUSED}}": "unused value"},
		SecretReferences: texts{"{{PASSWORD}}": "ssm:/password", "{{UNUSED}}": "ssm:/unused"},
	}
}

func reopen(t *testing.T, packed []byte, password string) *Plan {
	t.Helper()
	plan, err := must(Open(packed)).Plan(Settings{}, texts{"{{PASSWORD}}": password})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func wantSameObjects(t *testing.T, got, want *Plan) {
	t.Helper()
	wantEqual(t, bodies(got), bodies(want))
	if diff := cmp.Diff(want.Objects, got.Objects, cmpopts.IgnoreUnexported(Object{}, Release{}), cmpopts.IgnoreFields(Object{}, "JSON"), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
	for i, o := range want.Objects {
		wantEqual(t, got.Objects[i].after, o.after)
		wantEqual(t, string(got.Objects[i].JSON), string(o.JSON)) // or a mend would rewrite what has not drifted
	}
}

func TestAStoredPlanComesBackWithTodaysSecrets(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]func(password string) Source{
		"files":     platformSource,
		"kustomize": func(password string) Source { return shopSource("overlays/prod", password) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const first = "correct-horse-battery"
			plan := mustLoad(t, source(first))
			packed := must(plan.Pack(anyRoom))
			text := string(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed))))))
			for _, spelling := range []string{first, base64.RawStdEncoding.EncodeToString([]byte(first)), "unused"} {
				if strings.Contains(text, spelling) {
					t.Errorf("%q is in the stored plan: %s", spelling, text)
				}
			}
			for _, password := range []string{first, "a \"quote\", a \\ and\na line: <&>", "12", strings.Repeat("long", 40)} {
				fresh, back := mustLoad(t, source(password)), reopen(t, packed, password)
				if name == "files" || password == first { // a generator's name follows the value, as of the revision
					wantSameObjects(t, back, fresh)
					wantEqual(t, back.Digests(), fresh.Digests())
				}
				if len(password) > 10 && strings.Contains(back.Mask("it is "+password), password) {
					t.Errorf("%q is not masked", password)
				}
			}
		})
	}
}

// The sample stands for revisions in users' clusters: never change it.
func TestOpensAPlanOfFormat1(t *testing.T) {
	packed := must(os.ReadFile("testdata/plan-v1.gz"))
	wantEqual(t, must(Open(packed)).References(), texts{"{{PASSWORD}}": "ssm:/password"})
	plan := reopen(t, packed, "hunter2")
	wantEqual(t, bodies(plan)[:4], bodies(mustLoad(t, platformSource("hunter2")))[:4])
	wantEqual(t, len(plan.In(object.PostHelm)), 1)
	wantEqual(t, plan.In(object.PostHelm)[0].Release.Password, "hunter2")
	wantEqual(t, []any{plan.Settings.Adopt, *plan.Settings.MaxPrune, len(plan.Settings.Restart)}, []any{true, 3, 1})
}

func TestDigestsFollowWhatAPlanApplies(t *testing.T) {
	a, late := configMap("a", "data: {k: '{{KEY}}'}"), configMap("late", "")
	digestsOf := func(files texts, value, reference string) Digests {
		return mustLoad(t, Source{Files: folder(files), Secrets: texts{"{{KEY}}": value}, SecretReferences: texts{"{{KEY}}": reference}}).Digests()
	}
	first := digestsOf(texts{"a.yaml": a, "post-helm-a.yaml": late}, "one", "ssm:/a")
	for name, c := range map[string]struct {
		digests                   Digests
		whole, base, afterTheBase bool
	}{
		"another file and line": {digests: digestsOf(texts{"b.yaml": "# a comment\n" + a, "post-helm-b.yaml": late}, "one", "ssm:/a")},
		"a rotated secret":      {digests: digestsOf(texts{"a.yaml": a, "post-helm-a.yaml": late}, "two", "ssm:/a")},
		"another secret":        {digestsOf(texts{"a.yaml": a, "post-helm-a.yaml": late}, "one", "ssm:/b"), true, true, false},
		"the other phase":       {digestsOf(texts{"a.yaml": a}, "one", "ssm:/a"), true, false, true},
		"a rule":                {digestsOf(texts{"a.yaml": a, "post-helm-a.yaml": late, "applier.yaml": "adopt: true"}, "one", "ssm:/a"), true, false, false},
	} {
		differs := func(phase object.Phase) bool { return c.digests.Phases[phase] != first.Phases[phase] }
		if got, want := [3]bool{c.digests.Whole != first.Whole, differs(object.Base), differs(object.PostHelm)}, [3]bool{c.whole, c.base, c.afterTheBase}; got != want {
			t.Errorf("%s: the digests differ as %v, want %v", name, got, want)
		}
	}
}

func TestAPlanBeyondItsRoomIsNotPacked(t *testing.T) {
	plan := mustLoad(t, oneFile(configMap("a", "data: {k: "+rand.Text()+"}")))
	size := len(must(plan.Pack(anyRoom)))
	if _, err := plan.Pack(size - 1); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	wantEqual(t, len(must(plan.Pack(size))), size)
}

func TestAPlanIsPackedWithoutChartsThatDoNotFit(t *testing.T) {
	plan := mustLoad(t, Source{Files: folder(with(chartIn("web/"), texts{"a.yaml": release("chart: ./web")}))})
	whole, planned := must(plan.Pack(anyRoom)), plan.Objects[0]
	wantEqual(t, reopen(t, whole, "").Objects[0].Release.Archive, planned.Release.Archive)

	bare := must(plan.Pack(len(whole) - 1))
	back := reopen(t, bare, "")
	wantEqual(t, back.Objects[0].Release, &Release{Chart: "./web", Values: []byte("{}"), ArchiveDigest: planned.Release.ArchiveDigest})
	wantEqual(t, string(back.Objects[0].JSON), string(planned.JSON))
	wantEqual(t, back.Digests(), plan.Digests())
	if _, err := plan.Pack(len(bare) - 1); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestAPlanThatIsCutShortNeverOpensAsASmallerOne(t *testing.T) {
	whole := mustLoad(t, platformSource("hunter2"))
	packed := must(whole.Pack(anyRoom))
	for length := 0; length < len(packed); length += 7 {
		if stored, err := Open(packed[:length]); err == nil {
			if plan, err := stored.Plan(Settings{}, texts{"{{PASSWORD}}": "hunter2"}); err == nil {
				wantEqual(t, bodies(plan), bodies(whole))
			}
		}
	}
}
