//go:build cdkapp

package cdkapp_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"
)

// facts are fields of the cluster's objects, without those of objects that are missing.
type facts map[string]string

func (s shop) revision(n int) facts {
	want := facts{
		"namespace":          "Active",
		"ConfigMap settings": fmt.Sprint("{{TEXT}} ", n),
		"ConfigMap notes":    "here",
		"ConfigMap greeter":  fmt.Sprint("hello ", n),
		"ConfigMap banner":   fmt.Sprint("example/frontend:", n),
		"ConfigMap link":     "the address of frontend",
		"Service web":        "the address of web",
		"Service frontend":   "the address of frontend",
		"frontend":           fmt.Sprint("example/frontend:", n),
		"backend":            "the address of web",
		"password":           base64.StdEncoding.EncodeToString([]byte(password)),
		"token":              base64.StdEncoding.EncodeToString([]byte(token)),
		"worker":             "a role",
		"controller":         "--cluster-name=main",
		"controller account": "a role",
		"releases":           controller + " banner greeter",
		"coredns":            fmt.Sprint(2 + n),
		"aws-auth":           "",
	}
	if n == 1 {
		want["ConfigMap dropped"] = "here"
	}
	if s.original {
		want["aws-auth"] = fmt.Sprintf(`["00000000000%d"]`, n)
	}
	return want
}

func (s shop) expect(after string, want facts) {
	s.t.Helper()
	got := s.observe()
	names := maps.Clone(want)
	maps.Copy(names, got)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		wanted, isWanted := want[name]
		if seen, exists := got[name]; seen != wanted || exists != isWanted {
			s.t.Errorf("after %s, %s: want %q (exists: %t), got %q (exists: %t)", after, name, wanted, isWanted, seen, exists)
		}
	}
}

var anyRole = regexp.MustCompile(`^arn:aws:iam::\d+:role/\w+$`)

func (s shop) observe() facts {
	t, got := s.t, facts{}
	note := func(name string, obj *unstructured.Unstructured, path string) {
		if obj != nil {
			got[name] = field(t, obj, path)
		}
	}
	const container, role = ".spec.template.spec.containers[0]", `.metadata.annotations.eks\.amazonaws\.com/role-arn`
	note("namespace", s.cluster.Get(t, "v1", "Namespace", "", "shop"), ".status.phase")
	note("aws-auth", s.cluster.Get(t, "v1", "ConfigMap", "kube-system", "aws-auth"), ".data.mapAccounts")
	note("coredns", s.cluster.Get(t, "apps/v1", "Deployment", "kube-system", "coredns"), ".spec.replicas")
	note("password", s.cluster.Get(t, "v1", "Secret", "shop", "database"), ".data.password")
	note("token", s.cluster.Get(t, "v1", "Secret", "shop", "database"), ".data.token")
	note("frontend", s.cluster.Get(t, "apps/v1", "Deployment", "shop", "frontend"), container+".image")
	note("backend", s.cluster.Get(t, "apps/v1", "Deployment", "shop", "frontend"), container+".env[0].value")
	note("controller", s.cluster.Get(t, "apps/v1", "Deployment", "kube-system", controller), container+".args[0]")
	note("worker", s.cluster.Get(t, "v1", "ServiceAccount", "shop", "worker"), role)
	note("controller account", s.cluster.Get(t, "v1", "ServiceAccount", "kube-system", controller), role)
	for _, configMap := range s.cluster.List(t, "v1", "ConfigMap", "shop") {
		if configMap.GetName() != "kube-root-ca.crt" {
			note("ConfigMap "+configMap.GetName(), &configMap, ".data.text")
		}
	}
	for _, secret := range s.cluster.List(t, "v1", "Secret", "") {
		if labels := secret.GetLabels(); labels["owner"] == "helm" && labels["status"] == "deployed" {
			got["releases"] = strings.TrimSpace(got["releases"] + " " + labels["name"])
		}
	}
	addresses := map[string]string{}
	for _, service := range s.cluster.List(t, "v1", "Service", "shop") {
		note("Service "+service.GetName(), &service, ".spec.clusterIP")
		addresses[got["Service "+service.GetName()]] = "the address of " + service.GetName()
	}
	for name, value := range got {
		if address, known := addresses[value]; known {
			value = address
		}
		got[name] = anyRole.ReplaceAllString(value, "a role")
	}
	return got
}

func field(t *testing.T, obj *unstructured.Unstructured, path string) string {
	reader := jsonpath.New(path).AllowMissingKeys(true)
	var value strings.Builder
	must(t, reader.Parse("{"+path+"}"))
	must(t, reader.Execute(&value, obj.Object))
	return value.String()
}

func (s shop) uids() map[string]string {
	uids := map[string]string{}
	for kind, apiVersion := range map[string]string{"ConfigMap": "v1", "Service": "v1", "ServiceAccount": "v1", "Deployment": "apps/v1"} {
		for _, obj := range s.cluster.List(s.t, apiVersion, kind, "shop") {
			uids[kind+" "+obj.GetName()] = string(obj.GetUID())
		}
	}
	return uids
}
