package applier_test

import (
	"fmt"
	"strings"
)

// A piece is an object that the bundles of a history draw from. Its manifest has one of two values at path.
type piece struct {
	manifest func(value string) string
	path     string
	// lasts means that it must never be deleted, and recreated that a new value takes a new object.
	lasts, recreated bool
	// takesKeys means that a bundle may hold, in place of the manifest, a patch that adds one key.
	takesKeys bool

	// maker and given are set for what is there before any set.
	maker, given string
	// unnamed is a path to fields that no manifest names, and overwritten one to a field that patches replace.
	unnamed, overwritten string
}

func labelled(name, rest string) piece {
	return piece{path: ".metadata.labels.value", manifest: func(value string) string {
		return manifest(name+", labels: {value: "+value+"}", rest)
	}}
}

func (p piece) lasting() piece    { p.lasts = true; return p }
func (p piece) takingKeys() piece { p.takesKeys = true; return p }

// isForeign reports a piece that no set can come to own.
func (p piece) isForeign() bool { return p.given != "" && p.lasts }

// foreignMap is a ConfigMap like aws-auth, of which patches replace one key.
func foreignMap(name, labels, maker string) piece {
	return piece{
		lasts: true, takesKeys: true, maker: maker, given: configMap(name+", labels: {"+labels+"}", "roles: first, theirs: v"),
		path: ".data.roles", overwritten: ".data.roles", unnamed: ".data.theirs",
		manifest: func(value string) string { return configMap(name, "roles: "+value) },
	}
}

var probes = map[string]string{"Recreate": "exec: {command: [ok]}", "RollingUpdate": "tcpSocket: {port: 53}"}

var pieces = map[string]piece{
	"ConfigMap/a":      labelled("ConfigMap/a", "data: {whole: v}").takingKeys(),
	"ConfigMap/b":      labelled("ConfigMap/b", "data: {whole: v}").takingKeys(),
	"ServiceAccount/c": labelled("ServiceAccount/c", ""),
	"Service/d":        labelled("Service/d", "spec: {clusterIP: None}"),
	"Deployment/e": {path: ".spec.strategy.type", manifest: func(value string) string { // to Recreate takes more than an apply
		return workload("Deployment/e", "replicas: 0, strategy: {type: "+value+"},", "", "")
	}},
	"RoleBinding/f": {path: ".roleRef.name", recreated: true, manifest: func(value string) string {
		return manifest("RoleBinding/f", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+value+"}")
	}},
	"Secret/password":            labelled("Secret/password"+annotated("eksapply.io/generate-keys: k"), "").lasting(),
	"PersistentVolumeClaim/data": labelled("PersistentVolumeClaim/data", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}").lasting(),

	"ConfigMap/auth":  foreignMap("auth", "", "helm"),
	"ConfigMap/stock": foreignMap("stock", "eks.amazonaws.com/component: stock", "kubectl-client-side-apply"),
	"ConfigMap/adoptable": {
		maker: python, given: configMap("adoptable", "ours: first"), path: ".data.ours",
		manifest: func(value string) string { return configMap("adoptable", "ours: "+value) },
	},
	"Deployment/dns": {
		lasts: true, maker: "eks",
		given: workload("Deployment/dns", "replicas: 0,", "tolerations: [{operator: Exists}],",
			"name: sidecar, image: 'pause:1'}, {env: [{name: MODE, value: first}], livenessProbe: {httpGet: {port: 80}},"),
		path: "..env[0].value", overwritten: "..env[0].value", unnamed: "..tolerations}{..containers[*].image",
		manifest: func(value string) string {
			return workload("Deployment/dns", "", "", fmt.Sprintf("env: [{name: MODE, value: %s}], livenessProbe: {%s},", value, probes[value]))
		},
	},
}

// A wish is what a set's bundle says of a piece.
type wish struct {
	file, value string
	// key, if set, makes the manifest a patch that only adds this key.
	key     string
	restore bool
}

func (w wish) manifest(name string) string {
	text := pieces[name].manifest(w.value)
	if w.key != "" {
		text = manifest(name, "data: {"+w.key+": "+w.value+"}")
	}
	if w.restore {
		text = strings.Replace(text, "metadata: {", "metadata: {annotations: {eksapply.io/restore: 'true'}, ", 1)
	}
	return text
}
