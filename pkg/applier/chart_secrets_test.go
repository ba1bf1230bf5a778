package applier_test

import (
	"encoding/base64"
	"testing"
)

func TestASecretThatLeavesItsChartStaysWhileAWorkloadUsesIt(t *testing.T) {
	t.Parallel()
	mounting := workload("StatefulSet/db", "", "volumes: [{name: login, secret: {secretName: login}}],", "")
	reading := workload("Deployment/web", "", "", "env: [{name: P, valueFrom: {secretKeyRef: {name: login, key: password}}}],")
	for user, bundle := range map[string]func(secrets ...string) []string{
		"the chart's": func(secrets ...string) []string { return released("db", "", append(secrets, mounting)...) },
		"the bundle's": func(secrets ...string) []string {
			return with(released("db", "", append(secrets, greeting)...), reading)
		},
	} {
		t.Run(user, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(bundle(generated("login", ""), generated("unused", ""))...)
			s.rotatePassword()
			s.apply(bundle()...)
			s.wantGone("Secret/unused")
			s.wantField("Secret/login", ".data.password", rotated)
			s.must(s.rollBack(1))
			s.wantField("Secret/login", ".data.password", rotated)
		})
	}
}

func TestACopyOfARotatedValueFollowsItOnAWayBack(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		bundle := func(version, fault string) []string { return released("web", w.spec, loginAndCopy(version), fault) }
		w.deploy(s, bundle("old", ""))
		s.rotatePassword()
		w.update(s, bundle("new", w.faultyHook()), nil)
		w.goBack(s, bundle("old", ""))
		s.wantField("ConfigMap/trust", ".data.version} {.data.ca", "old "+rotated)
		s.apply(bundle("old", "")...)
		s.wantDrift()
		s.wantField("ConfigMap/trust", ".data.ca", rotated)
	})
}

func TestGoingBackUndoesAValueThatTheUpdateGenerated(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		random := manifest("Secret/login", "stringData: {password: '{{ randAlpha 12 }}'}")
		good := released("web", w.spec, random, version(1))
		w.deploy(s, good)
		password := s.field("Secret/login", ".data.password")
		w.update(s, released("web", w.spec, random, version(2), w.faultyHook()), nil)
		w.goBack(s, good)
		s.wantField("Secret/login", ".data.password", password)
	})
}

func TestASecretValueThatTheBundleStatesIsPutBack(t *testing.T) {
	t.Parallel()
	const patches = `patches: [{patch: '{apiVersion: v1, kind: Secret, metadata: {name: env}, stringData: {patched: mine}}'}],`
	for key, want := range map[string]string{"number": "5432", "templated": "db.NS", "patched": "mine", "literal": "readonly"} {
		t.Run(key, func(t *testing.T) {
			s := newHelmScene(t)
			secret := manifest("Secret/env", "stringData: {number: '{{ .Values.port }}', templated: 'db.{{ .Release.Namespace }}', literal: readonly}")
			bundle := released("web", patches+" values: {port: 5432},", secret)
			s.apply(bundle...)
			s.patch("kubectl-edit", "Secret/env", `{"stringData": {"`+key+`": "edited"}}`)
			s.wantOutcomes(s.apply(bundle...), "updated HelmRelease/web")
			s.wantField("Secret/env", ".data."+key, base64.StdEncoding.EncodeToString([]byte(s.here(want))))
		})
	}
}

func TestWhoMayFillAKeyThatAChartLeavesEmpty(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, manager, want string }{
		{"ConfigMap/a", "operator", "eA=="}, {"ConfigMap/a", "kubectl-edit", ""}, {"Secret/a", "operator", "eA=="}, {"Secret/a", "kubectl-edit", "eA=="},
	} {
		t.Run(c.name+" by "+c.manager, func(t *testing.T) {
			s, empty := newHelmScene(t), manifest(c.name, "data: {key: ''}")
			s.apply(released("web", "", empty)...)
			s.patch(c.manager, c.name, `{"data": {"key": "eA=="}}`)
			s.apply(released("web", "", empty, greeting)...)
			s.wantField(c.name, ".data.key", c.want)
		})
	}
}

func TestACopyOfARotatedValueFollowsItOnAnUnchangedApply(t *testing.T) {
	s, bundle := newHelmScene(t), released("web", "", loginAndCopy("old"))
	s.apply(bundle...)
	s.patch("kubectl-patch", "Secret/login", `{"data": {"password": "`+rotated+`"}}`)
	s.apply(bundle...)
	s.wantField("ConfigMap/trust", ".data.ca", rotated)
	s.wantDrift()
}

func TestARotatedPasswordThatOnlyTheReleaseHoldsOutlivesAWayBack(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		good := released("web", w.spec, generated("login", "user: b2xk,"))
		w.deploy(s, good)
		s.patch("helm", "Secret/login", `{"data": {"password": "`+rotated+`"}}`)
		w.update(s, released("web", w.spec, generated("login", "user: bmV3,"), w.faultyHook()), nil)
		w.goBack(s, good)
		s.wantField("Secret/login", ".data.user} {.data.password", "b2xk "+rotated)
	})
}

func TestARollbackStoresTheRotatedPasswordThatItKept(t *testing.T) {
	t.Parallel()
	good := released("web", "", generated("login", ""))
	for name, lose := range map[string]func(scene){
		"its Secret is deleted": func(s scene) { s.deleteAndAwait("Secret/login"); s.apply(good...) },
		"a wrong one is rolled back": func(s scene) {
			s.apply(released("web", "", manifest("Secret/login", "stringData: {password: wrong}"))...)
			s.must(s.rollBack(3))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(good...)
			s.rotatePassword()
			s.apply(released("web", "", generated("login", ""), greeting)...)
			s.must(s.rollBack(1))
			lose(s)
			s.wantField("Secret/login", ".data.password", rotated)
		})
	}
}

// loginAndCopy writes a generated value twice, as a chart does with a CA.
func loginAndCopy(version string) string {
	const lookUp = `{{ $password := dig "data" "password" (randAlpha 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "login") }}`
	return lookUp + "\n" + manifest("Secret/login", "data: {password: '{{ $password }}'}") + "\n---\n" + configMap("trust", "ca: '{{ $password }}', version: "+version)
}
