package applier_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/caller/diff"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// review returns the diff as the tool prints it, and writes nothing.
func (s scene) review(manifests ...string) string {
	s.Helper()
	plan := s.plan(manifests...)
	var view diff.View
	s.proxy.Reset()
	s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		review, err := c.Review(ctx, plan, "")
		view = diff.NewView(review.Findings(err), false)
		return nil, err
	}))
	s.wantNothingWritten()
	return view.Unified(false) + strings.Join(slices.Concat(view.Warnings, view.Unchecked, view.Notes), "\n") + "\n" + view.Summary()
}

func TestADiffShowsTheHotfixThatAnUnrelatedChangeWouldUndo(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		s.apply(bundle(server, configMap("a", "k: old"))...)
		s.patch("kubectl-edit", "Deployment/server", `{"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "pause:hotfix"}]}}}}`)
		s.wantText(s.review(bundle(server, configMap("a", "k: new"))...), "-      - image: pause:hotfix", "+      - image: pause:1")
	})
}

func TestADiffShowsAReleasesVersionsChangedValuesAndHooks(t *testing.T) {
	s := newHelmScene(t)
	steady := job("steady"+hookAnnotation("pre-upgrade,post-upgrade,post-install"), "", "check")
	s.apply(released("web", "values: {text: old, dns: {policy: upsert-only, zone: same}},", greeting, steady, "# {{ .Values.dns }}")...)

	next := released("web", "values: {text: old, txet: new, dns: {policy: sync, zone: same}},", greeting, steady, "# {{ .Values.dns }}",
		job("migrate"+hookAnnotation("pre-upgrade"), "", "drop-tables"), job("setup"+hookAnnotation("pre-install"), "", "never"))
	next[0] = strings.Replace(next[0], "1.0.0", "1.1.0", 1)
	shown := s.review(next...)
	s.wantText(shown, "# update: HelmRelease NS/web 1.0.0 → 1.1.0", "-values.dns.policy: upsert-only\n", "+values.dns.policy: sync\n",
		"# run: Job NS/migrate (pre-upgrade hook of HelmRelease NS/web)", "drop-tables", "# run: Job NS/steady (pre-upgrade and post-upgrade hook",
		`neither defines nor mentions the value "txet"`, "1 to update, 2 hooks to run")
	s.wantHidden(shown, "zone", "setup", "check\n", `value "dns"`)
}

func TestADiffOfValuesShowsNoSecret(t *testing.T) {
	t.Parallel()
	templates := []string{greeting, manifest("Secret/login", "stringData: {url: 'db://{{ .Values.login }}@db', hash: '{{ .Values.adminPassword | toString | sha256sum }}'}"),
		manifest("Secret/config", "stringData: {json: {{ toJson .Values.tls | quote }}, text: {{ tpl (toString .Values.ldap) . | quote }} }"), "{{ .Values.extra }}",
		job("migrate"+hookAnnotation("pre-upgrade,pre-install"), "", "'{{ .Values.unused | toString | upper }}'")}
	for name, c := range map[string]struct {
		before, after string
		byHelm        bool
	}{
		"a secret replacement":            {before: "unused: 'x-{{PW}}'", after: "unused: 'x-{{PW}}'"},
		"one in a list":                   {before: "unused: [{k: '{{PW}}'}]", after: "unused: [{k: '{{PW}}'}]"},
		"one that leaves":                 {before: "unused: '{{PW}}'"},
		"one that becomes plain":          {before: "unused: '{{PW}}'", after: "unused: dummy"},
		"a plain value in a Secret":       {before: "login: old-hunter2", after: "login: new-hunter2"},
		"a password that is hashed":       {before: "adminPassword: old-hunter2", after: "adminPassword: new-hunter2"},
		"one that a Secret encodes":       {before: `tls: "old\nhunter2"`, after: `tls: "new\nhunter2"`},
		"one that is a template":          {before: "ldap: 'old-hunter2 {{ .Release.Name }}'", after: "ldap: 'new-hunter2 {{ .Release.Name }}'"},
		"a Secret as text":                {after: `extra: "apiVersion: v1\nkind: Secret\nmetadata: {name: extra}\nstringData: {k: hunter2}"`},
		"a password in a list":            {before: "users: [{password: old-hunter2}]", after: "users: [{password: new-hunter2}]"},
		"a number of the helm command":    {before: "pin: 20240229", byHelm: true},
		"what the helm command was given": {before: "other: old-hunter2", byHelm: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t).adopting()
			if s.withPassword("0ne-hunter2").apply(released("web", "values: {text: one, "+c.before+"},", templates...)...); c.byHelm {
				s.disown("web")
			}
			shown := s.withPassword("tw0-hunter2").review(released("web", "values: {text: two, "+c.after+"},", templates...)...)
			s.wantHidden(strings.ToLower(shown), "hunter2", "20240229")
			s.wantText(shown, "+values.text: two", "***")
		})
	}
}

func TestADiffOfARemovedReleaseListsItsObjectsAndWhatLosesItsController(t *testing.T) {
	t.Parallel()
	for _, hasCRD := range []bool{true, false} {
		t.Run(fmt.Sprint("its own CRD: ", hasCRD), func(t *testing.T) {
			s := newHelmScene(t)
			widget := func(name string) string {
				return "{apiVersion: NS.example.com/v1, kind: Widget, metadata: {name: " + name + "}}"
			}
			part := file("crds/widget.yaml", s.widgetCRD())
			if !hasCRD {
				cluster.Apply(s, "another-chart", s.widgetCRD())
				part = manifest("Role/operator", "rules: [{apiGroups: [NS.example.com], resources: [widgets/status], verbs: [update]}]")
			}
			testbed.Eventually(s, "the kind", func() bool { return hasCRD || cluster.Serves(s.here("NS.example.com/v1"), "Widget") })
			s.apply(with(released("operator", "", server, part, widget("own"), job("cleanup"+hookAnnotation("pre-delete"), "", "a")), stays)...)
			s.given("someone", widget("theirs"))

			shown := s.review(stays)
			s.wantText(shown, "# PRUNE: HelmRelease NS/operator 1.0.0", "# PRUNE: Deployment NS/server (it is part of HelmRelease NS/operator)",
				"# run: Job NS/cleanup (pre-delete hook", "\nWidget NS/theirs would be left without the controller of HelmRelease NS/operator")
			s.wantHidden(s.review(with(released("renamed", "", server, part), stays)...), "without the controller")
		})
	}
}

// withoutPassword is a reviewer who may not read {{PW}}.
func (s scene) withoutPassword() scene {
	s.secrets, s.unread = nil, map[string]string{"{{PW}}": "it is denied"}
	return s
}

// usesOfASecret are bundles that hold {{PW}}, beside a ConfigMap "plain" with this text.
var usesOfASecret = map[string]func(text string) []string{
	"a Secret": func(text string) []string {
		return []string{configMap("plain", "k: "+text), manifest("Secret/s", "immutable: true", "stringData: {url: 'db://me:{{PW}}@db'}")}
	},
	"a Job": func(text string) []string { return []string{configMap("plain", "k: "+text), job("j", "", "'{{PW}}'")} },
	"a registry login": func(text string) []string {
		return []string{configMap("plain", "k: "+text), manifest("Secret/s"+annotated("eksapply.io/registry-login: 'true'"), "stringData: {server: example.com, username: me, password: '{{PW}}'}")}
	},
	"a generator": func(text string) []string {
		return []string{configMap("plain", "k: "+text), file("kustomization.yaml", "resources: [main.yaml]\nsecretGenerator: [{name: s, literals: ['pw={{PW}}']}]")}
	},
	"a chart's value": func(text string) []string {
		return released("web", "values: {text: "+text+", pw: '{{PW}}'},", configMap("plain", "k: '{{ .Values.text }}'"), configMap("hash", "k: '{{ sha256sum .Values.pw }}'"))
	},
}

func TestWithoutASecretTheRestIsCompared(t *testing.T) {
	t.Parallel()
	for name, bundle := range usesOfASecret {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t).withPassword("live-hunter2")
			reviewer := s.withoutPassword()
			s.wantText(reviewer.review(bundle("old")...), "# create: ConfigMap NS/plain")
			s.apply(bundle("old")...)

			s.wantText(reviewer.review(bundle("old")...), "the fields with {{PW}} in ", "since it is denied", "No changes in what could be compared")
			shown := reviewer.review(bundle("new")...)
			s.wantText(shown, "+  k: new", "Summary of what could be compared")
			s.wantHidden(shown, "hunter2", "Secret/", "Job/", "ConfigMap NS/hash")
			_, err := reviewer.try(bundle("new")...)
			s.wantError(err, object.InvalidInput, "lacks the values")

			reviewer.wantDrift()
			s.patch("kubectl-edit", "ConfigMap/plain", `{"data": {"k": "edited"}}`)
			reviewer.wantDrift("ConfigMap/plain changed data.k")
			s.proxy.Reset()
			_, err = reviewer.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
				report, err := c.Drift(ctx, s.ownSet(), applier.DriftOptions{Mend: true, Secrets: reviewer.secretSource})
				s.wantText(strings.Join(report.Unchecked, "\n"), "the fields with {{PW}} in ")
				return nil, err
			})
			s.wantError(err, object.ApplyFailed, "not mended")
			s.wantNothingWritten()
		})
	}
}

func TestWithoutASecretAChangeAroundItStillShows(t *testing.T) {
	t.Parallel()
	const before = "a: '{{PW}} --insecure'"
	for name, c := range map[string]struct{ after, reference string }{
		"text after it goes": {"a: '{{PW}}'", "ssm:/pw"},
		"another reference":  {before, "ssm:/other/pw"},
		"nothing":            {before, "ssm:/pw"},
	} {
		t.Run(name, func(t *testing.T) {
			eachBundling(t, func(s scene, _ func(...string) []string) {
				bundle := func(data string) []string {
					if strings.HasSuffix(s.Name(), "chart") {
						return released("web", "values: {data: {"+data+"}},", manifest("ConfigMap/a", "data: {{ toJson .Values.data }}"))
					}
					return []string{configMap("a", data)}
				}
				s.references = map[string]string{"{{PW}}": "ssm:arn:aws:ssm:us-east-1:111122223333:parameter/pw"}
				s.withPassword("live-hunter2").apply(bundle(before)...)
				s.references = map[string]string{"{{PW}}": c.reference}
				if shown := s.withoutPassword().review(bundle(c.after)...); strings.Contains(shown, "No changes") != (name == "nothing") {
					t.Errorf("it shows:\n%s", shown)
				}
			})
		})
	}
}

func TestWithoutASecretAnEditOfOneHolderIsNotBlamedOnTheOthers(t *testing.T) {
	s, bundle := newScene(t), []string{configMap("a", "k: '{{PW}}'"), configMap("b", "k: '{{PW}}'")}
	s.withPassword("live-hunter2").apply(bundle...)
	s.patch("kubectl-edit", "ConfigMap/a", `{"data": {"k": "edited"}}`)
	s.wantText(s.withoutPassword().review(bundle...), "# update: ConfigMap NS/a", "1 to update, 1 unchanged")
	s.withoutPassword().wantDrift("ConfigMap/a changed data.k")
}

func TestAChartThatRefusesAStandInIsLeftOutOfTheDiff(t *testing.T) {
	s := newHelmScene(t).withoutPassword()
	strict := configMap("strict", `k: '{{ if ne (len .Values.pw) 7 }}{{ fail "a key has 7 letters" }}{{ end }}'`)
	s.wantText(s.review(with(released("web", "values: {pw: '{{PW}}'},", strict), stays)...), "# create: ConfigMap NS/stays", "HelmRelease NS/web, since it may need the real value of {{PW}}")
}

func TestWhoMayNotReadSomeSecretsStillGetsADiffAndTheDrift(t *testing.T) {
	s := newHelmScene(t)
	bundle := func(text string) []string {
		return with(released("web", "", greeting), manifest("Secret/login", "stringData: {k: v}"), configMap("plain", "k: "+text))
	}
	s.apply(bundle("old")...)
	s.patch("kubectl-edit", "ConfigMap/plain", `{"data": {"k": "edited"}}`)
	s.proxy.Intercept(func(r testbed.Request) (fault testbed.Fault) {
		if strings.HasSuffix(r.Path, "/secrets/login") || strings.Contains(r.Query.Get("labelSelector"), "owner=helm") {
			fault = testbed.Fail(403)
		}
		return fault
	})
	shown := s.review(bundle("new")...)
	s.wantText(shown, "+  k: new", "HelmRelease NS/web, since", "Secret NS/login, since", "Summary of what could be compared: 1 to update")
	s.wantHidden(shown, "PRUNE")
	s.wantDrift("ConfigMap/plain changed data.k")

	s.wantText(s.review(configMap("plain", "k: edited")), "HelmRelease NS/web, since", "Secret NS/login, since", "Summary of what could be compared", "the bundle differs from revision 1")
}

func (s scene) unreadSecrets() error {
	if len(s.unread) == 0 {
		return nil
	}
	return object.UnreadSecrets{"{{PW}}": errors.New("denied")}
}
