package handler_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func (r *rig) overlays() {
	r.file("applier.yaml", "{name: $NS, recordNamespace: $NS, kustomize: overlays/dev}")
	r.file("base/kustomization.yaml", "{resources: [post-helm-route.yaml], configMapGenerator: [{name: web, envs: [.env]}], generatorOptions: {disableNameSuffixHash: true}}")
	r.file("base/post-helm-route.yaml", configMap("route", ""))
	r.file("base/.env", "TAG={{TAG}}")
	for _, stage := range []string{"dev", "prod"} {
		r.file("overlays/"+stage+"/kustomization.yaml", "{resources: [../../base], namespace: $NS, namePrefix: "+stage+"-}")
	}
}

func TestARequestChoosesTheKustomization(t *testing.T) {
	r := newRig(t)
	r.overlays()
	tagged := event{"Action": apply, "ImageReplacements": event{"{{TAG}}": "1"}}
	r.task(apply, tagged, event{"Kustomize": ""})
	r.hasConfigMaps("dev-web")
	r.task(apply, tagged, event{"Kustomize": "overlays/prod"})
	r.task(apply, tagged, event{"Kustomize": "overlays/prod", "PostHelm": true})
	r.hasConfigMaps("prod-route prod-web")
	r.equal(r.get("ConfigMap", "prod-web").Object["data"], event{"TAG": "1"})

	r.fails(event{"Action": apply}, object.InvalidInput, "no replacement for {{TAG}}", "base/.env:1")
	r.fails(merged(tagged, event{"Kustomise": "overlays/prod"}), object.InvalidInput, "did you mean Kustomize?")
	r.fails(merged(tagged, event{"Kustomization": "overlays/prod"}), object.InvalidInput, "Kustomize")
	r.fails(merged(tagged, event{"Kustomize": "overlays/prod", "Manifest": configMap("a", "")}), object.InvalidInput, "a single text")
	r.hasConfigMaps("prod-route prod-web")
}

func TestAZipBringsAllThatItsKustomizationNeeds(t *testing.T) {
	r := newRig(t)
	r.overlays()
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	if err := errors.Join(writer.AddFS(r.files), writer.Close()); err != nil {
		t.Fatal(err)
	}
	r.aws.PutObject(r.name, "bundle.zip", archive.Bytes())
	clear(r.files)
	r.platform()

	properties := event{"Url": "s3://$NS/bundle.zip", "Kustomize": "overlays/prod", "ImageReplacements": event{"{{TAG}}": "1"}}
	r.answers(request("Create", "A", properties), success)
	r.hasConfigMaps("prod-web")
	r.answers(request("Delete", "A", properties), success)
	r.hasConfigMaps("")
}
