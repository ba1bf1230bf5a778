package histories_test

import (
	"fmt"
	"strings"

	"github.com/eksapply/eksapply/internal/testbed"
)

// An app is how a history's chart is written. That does not change.
type app struct {
	// password is "looked up", "rolled" anew in each rendering, or rolled in a "hook".
	password string
	// claimTemplate means that a StatefulSet makes the claim, and crdFolder that the CRD is in crds/.
	claimTemplate, crdFolder bool
	atomic                   bool
}

// A wish is the state that a request asks for.
type wish struct {
	// release is the release's name, or "" for none. Version 2 of its chart has a CRD with one more field.
	release string
	version int
	// tag is the image's, and the value of several keys. config is the ConfigMap that the pods read.
	tag, config string
	// stuck means that new pods never start, so that the old ones go on.
	stuck, database bool
	// hook is "", "ok" or "fail", for a Job that follows each install and upgrade.
	hook string
	// moved says where one ConfigMap is: in the "manifests", in the "chart", or nowhere. Under CDK a further resource takes the chart's place.
	moved string
	// plain is a manifest's value. files adds a claim and a generated key.
	plain string
	files bool
	// patch is what CDK's KubernetesPatch adds to one of the chart's ConfigMaps.
	patch string
}

func manifest(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s\n", apiVersion, kind, metadata, rest)
}

func configMap(name, data string) string {
	return manifest("v1", "ConfigMap", name, "data: {"+data+"}")
}

// No claim is ever bound here, so no wait may depend on one.
const (
	unawaited = ", annotations: {eksapply.io/wait: 'false'}"
	claimSpec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
)

func podSpec(app, labels, container string) string {
	return fmt.Sprintf("selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s, %s}}, spec: {containers: [{name: app, %s}]}}", app, labels, container)
}

func when(condition string, manifests ...string) string {
	return "{{ if " + condition + " }}\n" + strings.Join(manifests, "") + "{{ end }}\n"
}

func crd(namespace string, version int) string {
	fields := map[int]string{1: "size: {type: string}", 2: "size: {type: string}, firewall: {type: string}"}[version]
	return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets."+namespace+".example.com", fmt.Sprintf(
		"spec: {group: %s.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, "+
			"schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}]}", namespace, fields))
}

func (a app) chart(namespace string, version int) testbed.Chart {
	password, metadata := "randAlphaNum 16", ""
	switch a.password {
	case "looked up":
		password = `dig "data" "password" (randAlphaNum 16 | b64enc) (lookup "v1" "Secret" .Release.Namespace "password") | b64dec`
	case "hook":
		metadata = ", annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}"
	}
	store := manifest("v1", "PersistentVolumeClaim", "data-db-0"+unawaited, "spec: "+claimSpec)
	if a.claimTemplate {
		store = manifest("apps/v1", "StatefulSet", "db"+unawaited,
			"spec: {serviceName: db, "+podSpec("db", "", "image: pause")+", volumeClaimTemplates: [{metadata: {name: data}, spec: "+claimSpec+"}]}")
	}
	crdFile := map[bool]string{true: "crds/widget.yaml", false: "templates/widget.yaml"}[a.crdFolder]
	return testbed.NewChart("shop", fmt.Sprint(version, ".0.0"), map[string]string{
		crdFile: crd(namespace, version),
		"templates/web.yaml": configMap("settings", "k: {{ .Values.tag }}, token: '{{ b64enc .Values.token }}'") + configMap("'{{ .Values.config }}'", "k: v") +
			manifest("apps/v1", "Deployment", "web", "spec: {"+podSpec("web", "{{ if .Values.stuck }} testbed/stuck: image-pull {{ end }}",
				"image: 'pause:{{ .Values.tag }}', envFrom: [{configMapRef: {name: '{{ .Values.config }}'}}]")+"}") +
			when(".Values.moved", configMap("moved", "k: {{ .Values.tag }}")),
		"templates/database.yaml": "{{ $password := " + password + " }}\n" + when(".Values.database", store,
			manifest("v1", "Secret", "password"+metadata, "data: {password: '{{ b64enc $password }}'}"), configMap("client", "url: 'db://{{ $password }}@db'")),
		"templates/hook.yaml": when(".Values.hook", manifest("batch/v1", "Job", "migrate, annotations: {helm.sh/hook: 'post-install,post-upgrade'}",
			"spec: {backoffLimit: 0, template: {metadata: {labels: {testbed/job: '{{ .Values.hook }}'}}, spec: {restartPolicy: Never, containers: [{name: app, image: pause}]}}}")),
	})
}

// values are the chart's. token is a secret replacement, where the caller has those.
func (w wish) values(token string) string {
	return asJSON(event{"tag": w.tag, "config": w.config, "stuck": w.stuck, "database": w.database, "hook": w.hook, "moved": w.moved == "chart", "token": token})
}

func (w wish) manifests(token string) string {
	text := configMap("login", "token: '"+token+"'")
	if w.plain != "" {
		text += configMap("plain", "k: "+w.plain)
	}
	if w.moved == "manifests" {
		text += configMap("moved", "k: "+w.tag)
	}
	if w.files {
		text += manifest("v1", "PersistentVolumeClaim", "files"+unawaited, "spec: "+claimSpec) + manifest("v1", "Secret", "key, annotations: {eksapply.io/generate-keys: password}", "")
	}
	return text
}

const secretToken = "{{TOKEN}}"

// bundle is the Manifest of a task or a custom resource.
func (h *history) bundle(w wish) string {
	if w.release == "" {
		return w.manifests(secretToken)
	}
	return w.manifests(secretToken) + manifest("eksapply.io/v1", "HelmRelease", w.release, fmt.Sprintf(
		"spec: {chart: shop, repository: '%s', version: %d.0.0, atomic: %t, values: %s}", h.repository.URL, w.version, h.app.atomic, w.values(secretToken)))
}

// facts are what a user would check of each object, by Kind/name.
type facts map[string]string

const exists = "exists"

// facts returns those that the wish asks for.
func (w wish) facts(a app) facts {
	all := facts{}
	add := func(wanted bool, name, fact string) {
		if wanted {
			all[name] = fact
		}
	}
	add(w != wish{}, "ConfigMap/login", exists)
	add(w.plain != "", "ConfigMap/plain", w.plain)
	add(w.files, "PersistentVolumeClaim/files", exists)
	add(w.files, "Secret/key", exists)
	add(w.moved == "manifests" || w.moved == "chart" && w.release != "", "ConfigMap/moved", w.tag)
	if w.release == "" {
		return all
	}
	add(true, "HelmRelease/"+w.release, fmt.Sprint("deployed ", w.version, ".0.0"))
	add(true, "ConfigMap/settings", w.tag+w.patch)
	add(true, "ConfigMap/"+w.config, "v")
	add(true, "Deployment/web", "pause:"+w.tag+" "+w.config)
	add(true, crdName, exists)
	add(w.database, "Secret/password", exists)
	add(w.database, "ConfigMap/client", exists)
	add(w.database && a.claimTemplate, "StatefulSet/db", exists)
	add(w.database && !a.claimTemplate, databaseClaim, exists)
	return all
}
