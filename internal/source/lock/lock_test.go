package lock_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/lock"
	"github.com/eksapply/eksapply/internal/testbed"
)

// A folder is a bundle, and a repository with versions 1.0.0 and 1.1.0 of the charts web and db. In its files, REPO stands for that.
type folder struct {
	*testing.T
	dir        string
	repository *testbed.ChartRepository
	values     map[string]string
	overlay    string
}

func newFolder(t *testing.T, files map[string]string) *folder {
	t.Parallel()
	f := &folder{T: t, dir: t.TempDir(), repository: testbed.StartChartRepository(t, testbed.ChartServerOptions{TLS: true})}
	for _, version := range []string{"1.0.0", "1.1.0"} {
		f.publish("web", version, "")
		f.publish("db", version, "")
	}
	for name, text := range files {
		f.put(name, text)
	}
	return f
}

func (f *folder) publish(name, version, notes string) {
	f.repository.Add(testbed.NewChart(name, version, map[string]string{"templates/NOTES.txt": notes}))
}

func (f *folder) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *folder) put(name, text string) {
	f.must(os.MkdirAll(filepath.Dir(filepath.Join(f.dir, name)), 0o755))
	f.must(os.WriteFile(filepath.Join(f.dir, name), []byte(strings.ReplaceAll(text, "REPO", f.repository.URL)), 0o600))
}

func release(name, chart, spec string) string {
	return "---\napiVersion: eksapply.io/v1\nkind: HelmRelease\nmetadata: {name: " + name + "}\nspec: {chart: " + chart + ", repository: 'REPO', " + spec + "}\n"
}

func (f *folder) source() bundle.Source {
	return bundle.Source{Files: os.DirFS(f.dir), Replacements: f.values, Settings: bundle.Settings{Kustomize: f.overlay}}
}

func (f *folder) job() lock.Job {
	charts := &chart.Fetcher{Transport: f.repository.Transport()}
	f.Cleanup(charts.Close)
	return lock.Job{Source: f.source(), OneOverlay: f.overlay != "", Charts: charts}
}

// lock returns what it says that it has changed.
func (f *folder) lock(options lock.Options) (string, error) {
	draft, err := f.job().Resolve(f.Context(), options)
	if err != nil {
		return "", err
	}
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.Join(draft.Changes(), "; "), f.repository.URL+"/", "")), " "), draft.Write(f.dir)
}

func (f *folder) locks(options lock.Options, want string) {
	f.Helper()
	if got, err := f.lock(options); got != want || err != nil {
		f.Errorf("it says %q, want %q: %v", got, want, err)
	}
	f.must(f.job().Check(false))
}

// refuses wants an error with these phrases, and no file changed.
func (f *folder) refuses(options lock.Options, phrases ...string) {
	f.Helper()
	before := f.files()
	_, err := f.lock(options)
	f.wantError(err, phrases...)
	if diff := cmp.Diff(before, f.files()); diff != "" {
		f.Errorf("it wrote:\n%s", diff)
	}
}

func (f *folder) wantError(err error, phrases ...string) {
	f.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			f.Errorf("want %q in: %v", phrase, err)
		}
	}
}

func (f *folder) files() map[string]string {
	files := map[string]string{}
	f.must(fs.WalkDir(os.DirFS(f.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if content, err := os.ReadFile(filepath.Join(f.dir, name)); err == nil {
			files[name] = string(content)
		}
		return err
	}))
	return files
}

func (f *folder) wantVendored(want ...string) {
	f.Helper()
	got := slices.DeleteFunc(slices.Sorted(maps.Keys(f.files())), func(name string) bool { return !strings.HasPrefix(name, "vendor/") })
	if strings.ReplaceAll(strings.Join(got, " "), "vendor/", "") != strings.Join(want, " ") {
		f.Errorf("it has %q, want %q", got, want)
	}
}

var vendor = lock.Options{Vendor: new(true)}

func update(names ...string) lock.Options { return lock.Options{Update: true, Names: names} }

func TestALockMovesOnlyWhenItIsAskedTo(t *testing.T) {
	f := newFolder(t, map[string]string{"a.yaml": release("shop", "web", "") + release("blog", "web", "") + release("db", "db", "version: ^1")})
	f.wantError(f.job().Check(false), "no applier.lock")
	draft, err := f.job().Resolve(t.Context(), lock.Options{})
	if f.must(err); len(draft.Warnings) != 1 || !strings.Contains(draft.Warnings[0], "HelmRelease shop has no version") {
		t.Errorf("it warns %q", draft.Warnings)
	}
	f.locks(lock.Options{}, "locked web 1.1.0; locked db 1.1.0")
	before, requests := f.files(), len(f.repository.Requests())
	f.publish("web", "9.0.0", "")
	f.publish("db", "1.2.0", "")
	f.publish("db", "2.0.0", "")
	f.locks(lock.Options{}, "")
	if !maps.Equal(before, f.files()) || len(f.repository.Requests()) != requests {
		t.Error("a lock that is up to date was written, or took a request")
	}

	versions, err := f.job().Outdated(t.Context())
	f.must(err)
	if diff := cmp.Diff(&lock.Versions{Name: "db", Chart: f.repository.URL + "/db", Current: "1.1.0", InRange: "1.2.0", Newest: "2.0.0"}, versions[2]); diff != "" {
		t.Error(diff)
	}
	f.refuses(update("wbe"), `"wbe"`)
	f.locks(update("blog"), "updated web 1.1.0 → 9.0.0")
	f.locks(update(), "updated db 1.1.0 → 1.2.0")

	f.put("a.yaml", release("db", "db", "version: 2.0.0"))
	f.wantError(f.job().Check(false), "no entry for", "HelmRelease db", "which no release asks for", "`eksapply lock`")
	f.locks(lock.Options{}, "updated db 1.2.0 → 2.0.0; removed web 9.0.0")
}

func TestALockTakesAVersionsNewBytesOnlyWhenItIsAskedTo(t *testing.T) {
	f := newFolder(t, map[string]string{"a.yaml": release("shop", "web", "version: 1.1.0")})
	f.locks(lock.Options{}, "locked web 1.1.0")
	f.publish("web", "1.1.0", "other")
	f.refuses(vendor, "other bytes", "HelmRelease shop", "`eksapply lock --update shop`")
	f.put("a.yaml", release("shop", "web", "version: ~1.1"))
	f.refuses(lock.Options{}, "other bytes")
	f.locks(update("shop"), "updated web 1.1.0, which was published again with other bytes")
}

func TestVendorHoldsJustTheLockedChartsBesideTheUsersOwnFiles(t *testing.T) {
	f := newFolder(t, map[string]string{"a.yaml": release("web", "web", "version: 1.0.0") + release("db", "db", ""), "vendor/web-1.1.0.tgz": "mine"})
	f.locks(lock.Options{}, "locked web 1.0.0; locked db 1.1.0")
	f.wantError(f.job().Check(true), "not vendored")
	f.locks(vendor, "vendored web 1.0.0; vendored db 1.1.0")

	f.put("vendor/db-1.1.0.tgz", "damaged")
	f.must(os.Remove(filepath.Join(f.dir, "vendor/web-1.0.0.tgz")))
	_, unplanned := bundle.Load(f.source())
	_, unpacked := bundle.Needs(f.source().Files)
	for _, err := range []error{f.job().Check(false), unplanned} {
		f.wantError(err, "HelmRelease ", "vendor/web-1.0.0.tgz is missing", "vendor/db-1.1.0.tgz has other bytes", "`eksapply lock --vendor`")
	}
	f.wantError(unpacked, "`eksapply lock --vendor`")
	f.locks(lock.Options{}, "vendored web 1.0.0; vendored db 1.1.0")

	f.put("a.yaml", release("web", "web", "version: 1.1.0")+"---\n{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: db}, spec: {chart: ./vendor/db-1.1.0.tgz}}")
	f.locks(lock.Options{}, "updated web 1.0.0 → 1.1.0; removed db 1.1.0")
	locked, err := bundle.ReadLock(f.source().Files)
	f.must(err)
	f.wantVendored("db-1.1.0.tgz", "web-1.1.0-"+locked[0].SHA256[:12]+".tgz", "web-1.1.0.tgz")
	if packed, err := bundle.Needs(f.source().Files); !slices.Equal(packed, []string{"a.yaml", "applier.lock", "vendor/db-1.1.0.tgz", locked[0].File}) {
		t.Errorf("a package has %q: %v", packed, err)
	}
	f.locks(lock.Options{Vendor: new(false)}, "updated web 1.1.0")
	f.wantVendored("db-1.1.0.tgz", "web-1.1.0.tgz")
}

func TestALockIsWrittenWholeOrNotAtAll(t *testing.T) {
	f := newFolder(t, map[string]string{"a.yaml": release("web", "web", "version: 1.0.0")})
	f.locks(vendor, "locked web 1.0.0")
	f.put("a.yaml", release("web", "web", "version: 1.1.0")+release("db", "db", "version: 7.0.0"))
	f.refuses(lock.Options{}, "no version 7.0.0", "HelmRelease db", "nothing was written")

	f.put("a.yaml", release("web", "web", "version: 1.1.0"))
	draft, err := f.job().Resolve(t.Context(), lock.Options{})
	f.must(err)
	f.must(os.Remove(filepath.Join(f.dir, bundle.LockFile)))
	f.put(bundle.LockFile+"/in-the-way", "")
	f.wantError(draft.Write(f.dir), "nothing was written")
	f.wantVendored("web-1.0.0.tgz")
}

func TestALockHoldsNoCredentials(t *testing.T) {
	f := newFolder(t, nil)
	f.repository = testbed.StartChartRepository(t, testbed.ChartServerOptions{TLS: true, Username: "robot", Password: "hunter2"})
	f.publish("web", "1.0.0", "")
	f.put("a.yaml", strings.Replace(release("web", "web", "credentials: {username: robot, password: '{{PW}}'}"), "REPO", "REPO?signature=sesame", 1))
	f.refuses(vendor, "token without a value", "--secret")
	f.values = map[string]string{"{{PW}}": "hunter2"}
	_, err := f.lock(vendor)
	f.must(err)
	if text := f.files()[bundle.LockFile]; strings.Contains(text, "hunter2") || strings.Contains(text, "robot") || strings.Contains(text, "sesame") {
		t.Errorf("it holds:\n%s", text)
	}
	f.values = nil
	f.locks(lock.Options{}, "")
}

func TestOneLockServesEveryOverlay(t *testing.T) {
	overlay := func(version string) string {
		return "resources: [../../base]\npatches: [{target: {kind: HelmRelease}, patch: '- {op: replace, path: /spec/version, value: " + version + "}'}]"
	}
	f := newFolder(t, map[string]string{
		"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": release("web", "web", "version: 0.0.0, values: {replicas: {{COUNT}} }"),
		"overlays/staging/kustomization.yaml": overlay("1.1.0"), "overlays/prod/kustomization.yaml": overlay("1.0.0"),
	})
	f.locks(vendor, "locked web 1.0.0; locked web 1.1.0")
	f.overlay, f.values = "overlays/prod", map[string]string{"{{COUNT}}": "2"}
	f.locks(lock.Options{}, "")
	if plan, err := bundle.Load(f.source()); err != nil || plan.Objects[0].Release.LockedVersion != "1.0.0" || plan.Objects[0].Release.Archive == nil {
		t.Errorf("the plan lacks the vendored chart: %v", err)
	}
	f.overlay = ""
	f.put("overlays/prod/kustomization.yaml", overlay("1.1.0"))
	f.locks(lock.Options{}, "removed web 1.0.0")
}

func TestALockServesAKustomizationThatAnotherBuildsOn(t *testing.T) {
	on := func(below, version string) string {
		return "resources: [../" + below + "]\npatches: [{target: {kind: HelmRelease}, patch: '- {op: replace, path: /spec/version, value: " + version + "}'}]"
	}
	f := newFolder(t, map[string]string{
		"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": release("web", "web", "version: ^1"),
		"prod/kustomization.yaml": on("base", "1.0.0"), "staging/kustomization.yaml": on("prod", "1.1.0"),
	})
	f.locks(lock.Options{}, "locked web 1.0.0; locked web 1.1.0")
	f.overlay = "base"
	f.locks(lock.Options{}, "locked web 1.1.0")
	f.overlay = ""
	f.locks(lock.Options{}, "")
}

func TestALockThatWouldBePassedOverIsRefused(t *testing.T) {
	t.Parallel()
	for name, files := range map[string]map[string]string{
		"in a folder":   {"inner/a.yaml": release("web", "web", ""), "inner/applier.lock": "charts: []"},
		"in an overlay": {"kustomization.yaml": "resources: [inner]", "inner/kustomization.yaml": "resources: [a.yaml]", "inner/a.yaml": release("web", "web", ""), "inner/applier.lock": "charts: []"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, files)
			_, err := bundle.Load(f.source())
			f.wantError(err, "applier.lock belongs at the root")
		})
	}
}

func TestOneLockServesEveryValueOfATokenAndEveryGate(t *testing.T) {
	f := newFolder(t, map[string]string{"a.yaml": release("web", "web", "version: '{{WEB}}'"), "gated.yaml": "# {{DB}}\n" + release("db", "db", "")})
	f.refuses(lock.Options{}, "HelmRelease web", "--set")
	f.values = map[string]string{"{{WEB}}": "1.0.0"}
	f.locks(lock.Options{}, "locked web 1.0.0; locked db 1.1.0")
	f.values = map[string]string{"{{WEB}}": "1.1.0"}
	f.locks(lock.Options{}, "locked web 1.1.0")
	f.values = nil
	f.locks(lock.Options{}, "")

	f.values = map[string]string{"{{WEB}}": "1.1.0"}
	_, err := f.lock(vendor)
	f.must(err)
	f.values = nil
	f.wantError(f.job().Check(false), "not vendored")
}

func TestALockAsPeopleSaveItIsReadOrRefusedByName(t *testing.T) {
	f := newFolder(t, map[string]string{"a.yaml": release("web", "web", "")})
	f.locks(vendor, "locked web 1.1.0")
	text := f.files()[bundle.LockFile]
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{strings.ReplaceAll(text, "\n", "\r\n"), "\ufeff" + text, wide, strings.TrimSpace(text), "---\n" + text} {
		f.put(bundle.LockFile, saved)
		f.locks(lock.Options{}, "")
	}
	entry := text[strings.Index(text, "- chart"):]
	for _, damaged := range []string{
		"", text[:len(text)-60], text + entry, "<<<<<<< HEAD\n" + text + "=======\n>>>>>>> main\n", strings.Replace(text, "sha256", "sha", 1),
		strings.Replace(text, "vendor/", "vendor/../", 1), "charts:\n", "[]", text + "---\n" + text,
	} {
		f.put(bundle.LockFile, damaged)
		_, err := bundle.Load(f.source())
		f.wantError(err, "applier.lock is damaged", "`eksapply lock --update`", "HelmRelease web")
		f.refuses(lock.Options{}, "is damaged")
		if f.locks(update(), "locked web 1.1.0"); f.files()[bundle.LockFile] != text {
			t.Errorf("%q is mended to %q", damaged, f.files()[bundle.LockFile])
		}
	}
}

func TestAChartInARegistryOrAtAURLIsLocked(t *testing.T) {
	f := newFolder(t, nil)
	registry := testbed.StartRegistry(t, testbed.ChartServerOptions{TLS: true})
	address, _ := registry.Push("charts", testbed.NewChart("web", "1.0.0", nil))
	url := f.repository.Put("db.zip", testbed.NewChart("db", "3.0.0", nil).Zip())
	f.put("a.yaml", strings.ReplaceAll(release("web", "'"+address+"'", "")+release("db", "'"+url+"'", ""), "repository: 'REPO', ", ""))
	f.locks(lock.Options{}, "locked "+address+" 1.0.0; locked db.zip 3.0.0")
	registry.Push("charts", testbed.NewChart("web", "2.0.0", nil))
	f.locks(vendor, "vendored "+address+" 1.0.0; vendored db.zip 3.0.0")
	if versions, err := f.job().Outdated(t.Context()); err != nil || versions[0].Newest != "2.0.0" || versions[1].Newest != "" {
		t.Errorf("%+v %+v: %v", versions[0], versions[1], err)
	}
}

func TestTheLockHoldsTheBytesWhateverTheIndexLists(t *testing.T) {
	f := newFolder(t, map[string]string{"a.yaml": release("web", "web", "version: 2.0.0")})
	served := testbed.NewChart("web", "2.0.0", map[string]string{"templates/NOTES.txt": "again"}).Tgz()
	f.repository.List(testbed.NewChart("web", "2.0.0", nil), f.repository.Put("web.tgz", served))
	draft, err := f.job().Resolve(t.Context(), lock.Options{})
	f.must(err)
	f.must(draft.Write(f.dir))
	if locked := f.files()[bundle.LockFile]; !strings.Contains(locked, fmt.Sprintf("%x", sha256.Sum256(served))) || !strings.Contains(fmt.Sprint(draft.Warnings), "its index lists") {
		t.Errorf("it warns of %q, and locks:\n%s", draft.Warnings, locked)
	}
}
