package bundle

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

var strays = texts{
	".env": "", ".git/config": "", "README.md": "", "id_rsa": "", "backup.zip": "", "base/.env": "", "base/conf/other.ini": "",
	"charts/web/.git/config": "", "charts/web/old.bak": "", ".charts/unused/Chart.yaml": "", "stages/.env": "", ".values/unused.yaml": "",
}

func TestAPackageNeedsWhatIsNamedAndNothingElse(t *testing.T) {
	for name, needed := range map[string]texts{
		"kustomizations": shop,
		"tokens and hidden bases": {
			"Kustomization":            "resources: [.base, {{MORE}}]\nsecretGenerator:\n- name: a\n  envs:\n  - stages/{{STAGE}}.env\nnamespace: {{NAMESPACE}}",
			".base/kustomization.yaml": "resources: [a.txt, missing.yaml, ../../outside, https://example.com/a.yaml]", ".base/a.txt": "",
			"stages/dev.env": "", "stages/prod.env": "",
		},
		"releases": with(with(chartIn("charts/web/"), chartIn(".charts/db/")), texts{
			"charts/web/files/.env": "", "charts/web/charts/sub.tgz": "", "charts/web/templates/_helpers.tpl": "",
			"a.yaml":       "# {{GATE}}\n" + release("chart: ./.charts/db", "valuesFiles: [.values/db.yaml, {{STAGE}}.txt]") + release("chart: ./queue[1].tgz") + release("chart: {{URL}}"),
			"queue[1].tgz": tgzOf(chartIn("queue/"), time.Time{}), ".values/db.yaml": "", "prod.txt": "",
		}),
		"patched releases": {
			"kustomization.yaml": "patches:\n- path: p.yaml\n- patch: |\n    - {op: add, path: /spec/valuesFiles/-, value: .values/prod.yaml}",
			"p.yaml":             "[{op: replace, path: /spec/chart, value: ./new.zip}]", "new.zip": "", ".values/prod.yaml": "",
		},
	} {
		unused := maps.Clone(strays)
		if needed["charts/web/Chart.yaml"] == "" {
			delete(unused, "charts/web/old.bak")
		}
		got, err := Needs(os.DirFS(onDisk(t, with(unused, needed))))
		if want := slices.Sorted(maps.Keys(needed)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

// A package holds no links, so the function could not tell that these came from elsewhere.
func TestAPackageTakesNothingThatALinkBringsFromOutside(t *testing.T) {
	for _, files := range []texts{
		with(chartIn("bundle/web/"), texts{"bundle/web/key": "-> ../../key"}),
		{"bundle/kustomization.yaml": "secretGenerator: [{name: a, files: [key]}]", "bundle/key": "-> ../key"},
		{"bundle/a.yaml": release(remoteChart, "valuesFiles: [key]"), "bundle/key": "-> ../key"},
	} {
		_, err := Needs(os.DirFS(onDisk(t, with(files, texts{"key": "a: b"})) + "/bundle"))
		if err == nil || !strings.Contains(err.Error(), "key, which leads out of the bundle") {
			t.Errorf("got %v", err)
		}
	}
}
