package histories_test

import (
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/jsonpath"
)

const crdName, databaseClaim = "CustomResourceDefinition/widgets", "PersistentVolumeClaim/data-db-0"

// A sight is the history's objects at one moment, by Kind/name. A release is its latest Helm revision.
type sight map[string]*unstructured.Unstructured

var watchedKinds = map[string]string{"ConfigMap": "v1", "Secret": "v1", "PersistentVolumeClaim": "v1", "Deployment": "apps/v1", "StatefulSet": "apps/v1"}

func nameOf(kind, name string) string {
	if kind == "CustomResourceDefinition" {
		return crdName
	}
	return kind + "/" + name
}

func (h *history) look() sight {
	seen := sight{}
	for kind, apiVersion := range watchedKinds {
		for _, live := range h.List(h, apiVersion, kind, h.ns) {
			release := "HelmRelease/" + live.GetLabels()["name"]
			switch name := live.GetName(); {
			case live.GetDeletionTimestamp() != nil, name == "kube-root-ca.crt", strings.HasPrefix(name, "eksapply"):
			case live.GetLabels()["owner"] != "helm":
				seen[nameOf(kind, name)] = &live
			case seen[release] == nil || revisionOf(&live) > revisionOf(seen[release]):
				seen[release] = &live
			}
		}
	}
	maps.DeleteFunc(seen, func(_ string, live *unstructured.Unstructured) bool {
		return live.GetLabels()["status"] == "uninstalled"
	})
	if live := h.Get(h, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "widgets."+h.ns+".example.com"); live != nil {
		seen[crdName] = live
	}
	return seen
}

func revisionOf(secret *unstructured.Unstructured) int {
	number, _ := strconv.Atoi(secret.GetLabels()["version"])
	return number
}

// pick returns what a JSONPath finds, or "".
func pick(live *unstructured.Unstructured, path string) string {
	finder, found := jsonpath.New("").AllowMissingKeys(true), strings.Builder{}
	if live == nil || finder.Parse(path) != nil || finder.Execute(&found, live.Object) != nil {
		return ""
	}
	return found.String()
}

func decoded(text string) string {
	plain, _ := base64.StdEncoding.DecodeString(text)
	return string(plain)
}

func factOf(live *unstructured.Unstructured) string {
	switch {
	case live.GetLabels()["owner"] == "helm":
		var release struct {
			Chart struct{ Metadata struct{ Version string } }
		}
		if text, err := gzip.NewReader(strings.NewReader(decoded(decoded(pick(live, "{.data.release}"))))); err == nil {
			_ = json.NewDecoder(text).Decode(&release)
		}
		return live.GetLabels()["status"] + " " + release.Chart.Metadata.Version
	case live.GetKind() == "Deployment":
		return pick(live, "{..containers[0].image} {..configMapRef.name}{..env[*].name}")
	default:
		return cmp.Or(pick(live, "{.data.k}{.data.patched}"), exists)
	}
}

// content is what a user would call an object's state. It is "" for one that does not exist.
func content(live *unstructured.Unstructured) string {
	if live == nil {
		return ""
	}
	return asJSON([]any{live.GetUID(), live.Object["spec"], live.Object["data"]})
}

// changedSince returns the objects that differ, and leaves out the claim that a controller makes in its own time.
func (now sight) changedSince(before sight, a app) (names []string) {
	for name := range sets.KeySet(now).Union(sets.KeySet(before)) {
		if content(now[name]) != content(before[name]) && (name != databaseClaim || !a.claimTemplate) {
			names = append(names, name)
		}
	}
	return slices.Sorted(slices.Values(names))
}
