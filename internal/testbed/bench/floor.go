package main

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/testbed"
)

// This file makes the bare requests of a task before the clock starts: nothing is rendered, parsed, tried or recorded.

// request is what infra/tools/floor reads.
type request struct {
	Method, Path, Accept string
	Body                 []byte
}

const (
	asMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	asMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// runFloor lists the metadata of each kind, unless nothing exists yet, and then applies what has changed.
func runFloor(r *rig, via route, t task) sample {
	var lists, homes, contents []request
	collectionOf := collections(t.objects)
	for _, o := range t.objects {
		if list := collectionOf(o); t.before != nil && !slices.ContainsFunc(lists, func(r request) bool { return r.Path == list }) {
			lists = append(lists, request{Method: http.MethodGet, Path: list, Accept: asMetadataList})
		}
		if slices.ContainsFunc(t.before, func(old *unstructured.Unstructured) bool {
			return old.GetName() == o.GetName() && reflect.DeepEqual(old, o)
		}) {
			continue
		}
		body, err := o.MarshalJSON()
		testbed.ExitOn(err)
		apply := request{http.MethodPatch, collectionOf(o) + "/" + o.GetName() + "?fieldManager=floor&force=true&fieldValidation=Ignore", asMetadata, body}
		if kind := o.GroupVersionKind().GroupKind(); kind == kinds.Namespace || kind == kinds.CRD {
			homes = append(homes, apply)
		} else {
			contents = append(contents, apply)
		}
	}
	return r.send(via, lists, homes, contents)
}

func readOneByOne(r *rig, via route, t task) sample {
	var stages [][]request
	collectionOf := collections(t.objects)
	for _, o := range t.objects {
		stages = append(stages, []request{{Method: http.MethodGet, Path: collectionOf(o) + "/" + o.GetName(), Accept: "application/json"}})
	}
	return r.send(via, stages...)
}

func (r *rig) send(via route, stages ...[]request) sample {
	var encoded bytes.Buffer
	file := filepath.Join(r.dir, "requests.gob")
	testbed.ExitOn(gob.NewEncoder(&encoded).Encode(stages))
	testbed.ExitOn(os.WriteFile(file, encoded.Bytes(), 0o644))
	return execute([]string{"HOME=" + r.dir}, r.tool("floor"), via.kubeconfig, file)
}

// collections returns a function that finds an object's collection, if its kind is built in or defined among these objects.
func collections(objects []*unstructured.Unstructured) func(*unstructured.Unstructured) string {
	plurals, clusterScoped := map[schema.GroupKind]string{}, map[schema.GroupKind]bool{}
	for _, o := range objects {
		spec := func(fields ...string) string {
			text, _, _ := unstructured.NestedString(o.Object, append([]string{"spec"}, fields...)...)
			return text
		}
		if kind := (schema.GroupKind{Group: spec("group"), Kind: spec("names", "kind")}); o.GetKind() == kinds.CRD.Kind {
			plurals[kind], clusterScoped[kind] = spec("names", "plural"), spec("scope") == "Cluster"
		}
	}
	return func(o *unstructured.Unstructured) string {
		root, scope, kind := "/apis", "namespaces/"+o.GetNamespace(), o.GroupVersionKind()
		if kind.Group == "" {
			root = "/api"
		}
		if kinds.ClusterScoped(kind.GroupKind()) || clusterScoped[kind.GroupKind()] {
			scope = ""
		}
		guess, _ := meta.UnsafeGuessKindToResource(kind)
		return path.Join(root, o.GetAPIVersion(), scope, cmp.Or(plurals[kind.GroupKind()], guess.Resource))
	}
}
