package applier_test

import (
	"encoding/base64"
	"testing"
)

func TestASecretThatLeavesItsChartStaysWhileAWorkloadUsesIt(t *testing.T) {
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
		const lookUp = `{{ $password := dig "data" "password" (randAlpha 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "login") }}`
		bundle := func(version, fault string) []string {
			both := lookUp + "\n" + manifest("Secret/login", "data: {password: '{{ $password }}'}") + "\n---\n" + configMap("trust", "ca: '{{ $password }}', version: "+version)
			return released("web", w.spec, both, fault)
		}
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
