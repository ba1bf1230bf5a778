package release

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/pkg/object"
)

const mostUnpackedBytes = 64 << 20

// Content is the part of a revision that eksapply reads.
type Content struct {
	Manifest    string      `json:"manifest"`
	Hooks       []helm.Hook `json:"hooks"`
	ApplyMethod string      `json:"apply_method"`
	Info        struct {
		Description string `json:"description"`
	} `json:"info"`
	Chart struct {
		Metadata struct {
			Version string `json:"version"`
		} `json:"metadata"`
	} `json:"chart"`
}

// IsServerSide is false for what Helm 3 applied.
func (c Content) IsServerSide() bool { return c.ApplyMethod == "ssa" }

// HasHook reports whether any hook runs on the event.
func HasHook(hooks []helm.Hook, event string) bool {
	return slices.ContainsFunc(hooks, func(hook helm.Hook) bool { return slices.Contains(hook.Events, event) })
}

// ErrRemoved is a revision that went between its listing and its reading.
var ErrRemoved = errors.New("someone has just removed it from the release: run again")

// Content reads the revision.
func (r Revision) Content(ctx context.Context, client *kube.Client) (content Content, err error) {
	err = r.decode(ctx, client, &content)
	return content, err
}

func (r Revision) decode(ctx context.Context, client *kube.Client, into any) error {
	secret, err := client.Get(ctx, r.Address())
	if err != nil {
		return err
	}
	if secret == nil {
		return object.Unavailable.Errorf("revision %d: %w", r.Number, ErrRemoved)
	}
	// Helm's base64 lies inside the Secret's own.
	var text io.Reader = strings.NewReader(secret.Text("data", "release"))
	text, err = gzip.NewReader(base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, text)))
	if err != nil || json.NewDecoder(io.LimitReader(text, mostUnpackedBytes)).Decode(into) != nil {
		return object.InvalidInput.Errorf("Helm's Secret %s is damaged: restore it, or delete it", r.secret.Name)
	}
	return nil
}

// Members returns the objects that the release may have in the cluster: those of the deployed
// revision, and of each that has failed since. It also returns the latest revision's content.
func (s *State) Members(ctx context.Context, client *kube.Client) (members []*bundle.Object, latest Content, _ error) {
	seen := map[object.ID]bool{}
	for i, revision := range slices.Backward(s.Revisions) {
		if revision.Status == uninstalled {
			break
		}
		content, err := revision.Content(ctx, client)
		if err != nil {
			return nil, latest, err
		}
		if i == len(s.Revisions)-1 {
			latest = content
		}
		objects, err := Parse(ctx, client, s.Namespace, content.Manifest)
		if err != nil {
			return nil, latest, err
		}
		for _, o := range objects {
			if !seen[o.ID()] {
				members, seen[o.ID()] = append(members, o), true
			}
		}
		if revision.Status == Deployed {
			break
		}
	}
	return members, latest, nil
}

// Parse returns the objects of a chart's manifests, each in the namespace that it would get.
// One whose kind is not served counts as namespaced, and one that has only a generateName is left out.
func Parse(ctx context.Context, client *kube.Client, namespace, manifests string) (objects []*bundle.Object, _ error) {
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			objects, err = appendObjects(objects, document, namespace)
		}
		if err != nil {
			return nil, object.InvalidInput.Errorf("the chart gives a manifest that is no Kubernetes object: %s", client.Mask(err.Error()))
		}
	}
	var custom []schema.GroupVersionKind
	for _, o := range objects {
		if !kinds.BuiltIn(o.GroupKind()) {
			custom = append(custom, o.GroupVersionKind())
		}
	}
	resources, err := client.LookupAll(ctx, custom)
	for _, o := range objects {
		if resource, served := resources[o.GroupVersionKind()]; kinds.ClusterScoped(o.GroupKind()) || served && !resource.Namespaced {
			o.Namespace = ""
		}
	}
	return objects, err
}

func appendObjects(objects []*bundle.Object, document []byte, namespace string) (_ []*bundle.Object, err error) {
	if len(document) == 0 || bytes.Equal(document, []byte("null")) {
		return objects, nil
	}
	var head struct {
		APIVersion, Kind string
		Metadata         struct {
			Namespace, Name string
			Annotations     map[string]string
		}
		Items []json.RawMessage
	}
	if err := json.Unmarshal(document, &head); err != nil {
		return nil, err
	}
	if head.Kind == "" || head.APIVersion == "" {
		return nil, errors.New("it lacks apiVersion or kind")
	}
	if head.Metadata.Name != "" && head.Items == nil {
		ref := object.Ref{APIVersion: head.APIVersion, Kind: head.Kind, Namespace: cmp.Or(head.Metadata.Namespace, namespace), Name: head.Metadata.Name}
		return append(objects, &bundle.Object{Ref: ref, Annotations: head.Metadata.Annotations, JSON: document}), nil
	}
	for _, item := range head.Items {
		if objects, err = appendObjects(objects, item, namespace); err != nil {
			return nil, err
		}
	}
	return objects, nil
}
