package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file makes the memory suite's input. Most values are random, so that compression gains less than it would on real ones.

// writeBundle returns the folder of a set, whose files are nearly as large as files may be.
func (r *rig) writeBundle(name string, count int, manifest func(namespace string, i int) string) string {
	const fileBytes = 15 << 20
	dir := r.folder(name)
	r.cluster.Apply(testbed.Standalone{}, "bench", "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+name+"}")
	testbed.ExitOn(os.WriteFile(filepath.Join(dir, "applier.yaml"), []byte("name: "+name), 0o644))
	var text []byte
	for i, file := 0, 0; i < count; i++ {
		text = fmt.Appendf(text, "---\n%s", manifest(name, i))
		if len(text) > fileBytes || i == count-1 {
			testbed.ExitOn(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%d.yaml", file)), text, 0o644))
			text, file = text[:0], file+1
		}
	}
	return dir
}

func randomText(length int) string {
	data := make([]byte, length)
	_, _ = rand.Read(data) // it never fails
	return base64.StdEncoding.EncodeToString(data)[:length]
}

// largeDeployment has 7 KB.
func largeDeployment(namespace string, i int) string {
	var text strings.Builder
	fmt.Fprintf(&text, `apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %s, name: app-%[2]d}
spec:
  selector: {matchLabels: {app: app-%[2]d}}
  template:
    metadata: {labels: {app: app-%[2]d}}
    spec:
      containers:
      - name: app
        image: example.test/app:1
        env:
`, namespace, i)
	for variable := range 150 {
		fmt.Fprintf(&text, "        - {name: VAR_%03d, value: v%s}\n", variable, randomText(10))
	}
	return text.String()
}

// largeCRD has 514 KB.
func largeCRD(_ string, i int) string {
	var text strings.Builder
	fmt.Fprintf(&text, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.group-%[1]d.example.test}
spec:
  group: group-%[1]d.example.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
`, i)
	for field := range 2820 {
		fmt.Fprintf(&text, "          field%04d: {type: string, description: The field %s. %s}\n", field, randomText(24), strings.Repeat("It has a purpose. ", 5)+"No other.")
	}
	return text.String()
}

// largeConfigMap has 600 KB.
func largeConfigMap(namespace string, i int) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: %s, name: data-%d}\ndata: {key: v%s}\n", namespace, i, randomText(600_000))
}

// repetitiveConfigMap has 600 KB, and compresses to less than a hundredth.
func repetitiveConfigMap(namespace string, i int) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: %s, name: data-%d}\ndata: {key: v%s}\n", namespace, i, strings.Repeat(randomText(20), 30_000))
}

// randomDeployment has 6 KB that do not compress.
func randomDeployment(namespace string, i int) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %s, name: app-%[2]d}
spec:
  selector: {matchLabels: {app: app-%[2]d}}
  template:
    metadata: {labels: {app: app-%[2]d}}
    spec: {containers: [{name: app, image: "example.test/app:1", args: [v%s]}]}
`, namespace, i, randomText(6300))
}

// denseList is one document, with nearly as many separators as one may have.
func denseList(namespace string) string {
	var text strings.Builder
	text.WriteString("apiVersion: v1\nkind: List\nitems:\n")
	for i := range 500 {
		fmt.Fprintf(&text, "- apiVersion: v1\n  kind: ConfigMap\n  metadata: {namespace: %s, name: item-%d}\n  data:\n", namespace, i)
		for key := range 1000 {
			fmt.Fprintf(&text, "    key-%d: v%s\n", key, randomText(10))
		}
	}
	return text.String()
}

// storeRecords makes sets without their objects, which another set's prune does not read.
func (r *rig) storeRecords(sets, objects int) {
	ctx := context.Background()
	client, err := kube.New(r.cluster.Config(), kube.Options{})
	testbed.ExitOn(err)
	defer client.Close()
	for set := range sets {
		name := fmt.Sprint("set-", set)
		record, err := inventory.Read(ctx, client, inventory.Set{Name: name})
		testbed.ExitOn(err)
		for i := range objects {
			record.Entries = append(record.Entries, inventory.Entry{
				Ref:   object.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: name, Name: fmt.Sprint("object-", i)},
				Phase: object.Base, Role: inventory.Owner, Origin: "created",
				UID: string(uuid.NewUUID()), Manifest: randomText(12), ResourceVersion: fmt.Sprint(set*objects + i),
			})
		}
		lock, _, err := record.Lock(ctx, client)
		testbed.ExitOn(err)
		testbed.ExitOn(lock.Unlock(ctx))
	}
}
