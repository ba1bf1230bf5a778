package applier_test

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// stamped is a chart whose ConfigMap says which one it is.
func stamped(name, version, edition string) testbed.Chart {
	return testbed.NewChart(name, version, map[string]string{"templates/a.yaml": configMap("'{{ .Release.Name }}'", "of: '"+name+" "+version+edition+"', text: '{{ .Values.text }}'")})
}

func releaseFrom(repository *testbed.ChartRepository, name, spec string) string {
	return helmRelease(name, spec+" chart: "+name+", repository: '"+repository.URL+"'")
}

func lockEntry(repository *testbed.ChartRepository, name, version string, chart testbed.Chart, more string) string {
	return fmt.Sprintf("- {chart: '%s/%s', version: %s, sha256: '%x', %s}\n", repository.URL, name, version, sha256.Sum256(chart.Tgz()), more)
}

func (s scene) wantVersions(report *object.Report, want string) {
	s.Helper()
	if got := report.Objects[0].Versions(); got != want {
		s.Errorf("the report names %q, want %q", got, want)
	}
}

func TestAReleaseWithoutAVersionStaysAtItsFirst(t *testing.T) {
	s, repository := newHelmScene(t), testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	repository.Add(stamped("web", "1.0.0", ""))
	s.wantVersions(s.apply(releaseFrom(repository, "web", "")), "1.0.0")
	repository.Add(stamped("web", "9.0.0", ""))
	requests := len(repository.Requests())
	if s.wantOutcomes(s.apply(releaseFrom(repository, "web", "")), "unchanged HelmRelease/web"); len(repository.Requests()) > requests {
		t.Error("an unchanged release asked the repository")
	}
	s.apply(releaseFrom(repository, "web", "values: {text: new},"))
	s.wantField("ConfigMap/web", ".data.of}{.data.text", "web 1.0.0new")

	s.wantVersions(s.apply(releaseFrom(repository, "web", "version: '*',")), "1.0.0 → 9.0.0")
	s.wantVersions(s.must(s.rollBack(0)), "9.0.0 → 1.0.0")
	s.disown("web")
	s.wantVersions(s.adopting().apply(releaseFrom(repository, "web", "")), "1.0.0")

	repository.Add(stamped("other", "3.0.0", ""))
	s.apply(helmRelease("web", "chart: other, repository: '"+repository.URL+"'"))
	s.wantField("ConfigMap/web", ".data.of", "other 3.0.0")
}

func TestAReleaseWithoutAVersionGoesBackToItAfterSomeonesHelmCommand(t *testing.T) {
	t.Parallel()
	for name, meddle := range map[string]func(s scene, release string){
		"uninstall": func(s scene, _ string) { cluster.Delete(s, s.get(revision("web", 1))) },
		"upgrade": func(s scene, release string) {
			s.inSet("helm").apply(strings.Replace(release, "spec: {", "spec: {version: 9.0.0,", 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, repository := newHelmScene(t), testbed.StartChartRepository(t, testbed.ChartServerOptions{})
			repository.Add(stamped("web", "1.0.0", ""))
			s.apply(releaseFrom(repository, "web", ""))
			repository.Add(stamped("web", "9.0.0", ""))
			meddle(s, releaseFrom(repository, "web", ""))
			s.apply(releaseFrom(repository, "web", "values: {text: new},"))
			s.wantField("ConfigMap/web", ".data.of", "web 1.0.0")
		})
	}
}

func TestARunTakesTheLockedBytesOrWritesNothing(t *testing.T) {
	s, repository := newHelmScene(t), testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	first, again := stamped("web", "1.0.0", ""), stamped("web", "1.0.0", " again")
	bundle := func(locked testbed.Chart, text string) []string {
		return []string{
			configMap("plain", "k: "+text), releaseFrom(repository, "web", "version: ^1, values: {text: "+text+"},"),
			file("applier.lock", "charts:\n"+lockEntry(repository, "web", "1.0.0", locked, "range: ^1")),
		}
	}
	repository.Add(first)
	repository.Add(stamped("web", "1.1.0", ""))
	s.apply(bundle(first, "one")...)
	s.wantField("ConfigMap/web", ".data.of", "web 1.0.0")

	repository.Add(again)
	s.proxy.Reset()
	_, err := s.try(bundle(first, "two")...)
	s.wantError(err, object.InvalidInput, "other bytes", "HelmRelease NS/web", "`eksapply lock --update web`")
	s.wantNothingWritten()

	s.apply(bundle(again, "one")...)
	s.wantField("ConfigMap/web", ".data.of", "web 1.0.0 again")
	repository.Remove(again)
	_, err = s.try(bundle(again, "two")...)
	s.wantError(err, object.InvalidInput, "no version 1.0.0", "`eksapply lock --update web`")
	repository.Close()
	s.wantOutcomes(s.apply(bundle(again, "one")...), "unchanged ConfigMap/plain", "unchanged HelmRelease/web")
	s.must(s.rollBack(0))
	s.wantField("ConfigMap/web", ".data.of", "web 1.0.0")
	s.wantDrift()
	_, err = s.try(bundle(first, "two")...)
	s.wantError(err, object.Unavailable, "HelmRelease NS/web", "`eksapply lock --vendor`")
}

func TestLockingAReleaseThatRunsChangesNothing(t *testing.T) {
	s, repository := newHelmScene(t), testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	web := testbed.NewChart("web", "1.0.0", map[string]string{
		"charts/db/Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0}", "templates/a.yaml": manifest("Secret/key", "data: {key: '{{ randAlpha 12 | b64enc }}'}"),
	})
	repository.Add(web)
	release := releaseFrom(repository, "web", "version: 1.0.0,")
	s.apply(release)
	s.wantOutcomes(s.apply(release, file("applier.lock", "charts:\n"+lockEntry(repository, "web", "1.0.0", web, ""))), "unchanged HelmRelease/web")
	s.wantHistory("web", "deployed")
	s.wantDrift()
}

func TestVendoredChartsOfAnySizeNeedNoRepositoryAndHaveTheirRevision(t *testing.T) {
	s, repository := newHelmScene(t), testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	bundle := func(version string) (files []string) {
		lock := "charts:\n"
		for _, name := range []string{"a", "b", "c"} {
			chart, noise := stamped(name, version, ""), make([]byte, 400<<10)
			_, _ = rand.Read(noise)
			chart["noise"] = fmt.Sprintf("%x", noise)
			archive := "vendor/" + name + ".tgz"
			lock += lockEntry(repository, name, version, chart, "file: "+archive)
			files = append(files, releaseFrom(repository, name, "version: "+version+","), verbatim(archive, chart.Tgz()))
		}
		return append(files, file("applier.lock", lock))
	}
	s.apply(bundle("1.0.0")...)
	s.apply(bundle("2.0.0")...)
	s.must(s.rollBack(0))
	s.wantField("ConfigMap/c", ".data.of", "c 1.0.0")
	s.wantRevisions("1 succeeded", "2 succeeded", "3 succeeded, back to 1")
	if requests := repository.Requests(); len(requests) > 0 {
		t.Errorf("the repository was asked for %v", requests)
	}
	s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		revisions, err := c.History(ctx, s.ownSet())
		set, _ := c.FindSet(ctx, s.ownSet())
		if got := revisions[1].Charts[s.ns+"/a"] + " " + set.Objects[0].Version; got != "2.0.0 1.0.0" {
			t.Errorf("the history and the set name %s", got)
		}
		return nil, err
	}))
}

func TestAWrongDigestInAnIndexIsAWarning(t *testing.T) {
	s, repository := newHelmScene(t), testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	listed, served := stamped("web", "1.0.0", ""), stamped("web", "1.0.0", " again")
	repository.List(listed, repository.Put("web.tgz", served.Tgz()))
	for _, spec := range []string{"", "values: {text: unversioned},", "version: ^1, values: {text: range},", "version: 1.0.0,"} {
		if warnings := s.apply(releaseFrom(repository, "web", spec)).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "its index lists") {
			t.Errorf("%s warns of %q", spec, warnings)
		}
		s.wantOutcomes(s.apply(releaseFrom(repository, "web", spec)), "unchanged HelmRelease/web")
	}
	s.wantField("ConfigMap/web", ".data.of", "web 1.0.0 again")
	cluster.Delete(s, s.get(revision("web", 3)))
	s.must(s.rollBack(0))
	s.wantField("ConfigMap/web", ".data.text", "range")

	lock := func(chart testbed.Chart) string {
		return file("applier.lock", "charts:\n"+lockEntry(repository, "web", "1.0.0", chart, ""))
	}
	_, err := s.try(releaseFrom(repository, "web", "version: 1.0.0,"), lock(listed))
	s.wantError(err, object.InvalidInput, "other bytes")
	s.apply(releaseFrom(repository, "web", "version: 1.0.0,"), lock(served))
}
