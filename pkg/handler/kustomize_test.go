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
	r.task(apply, tagged, event{"Kustomize": "overlays/prod", "MaxPrune": 1})
	r.task(apply, tagged, event{"Kustomize": "overlays/prod", "PostHelm": true})
	r.hasConfigMaps("prod-route prod-web")
	r.equal(r.get("ConfigMap", "prod-web").Object["data"], event{"TAG": "1"})

	r.fails(event{"Action": apply}, object.InvalidInput, "no replacement for {{TAG}}", "base/.env:1")
	r.fails(merged(tagged, event{"Kustomise": "overlays/prod"}), object.InvalidInput, "did you mean Kustomize?")
	r.fails(merged(tagged, event{"Kustomization": "overlays/prod"}), object.InvalidInput, "Kustomize")
	r.fails(merged(tagged, event{"Kustomize": "overlays/prod", "Manifest": configMap("a", "")}), object.InvalidInput, "a single text")
	r.hasConfigMaps("prod-route prod-web")
}

// moveFilesToS3 makes them s3://$NS/bundle.zip, and leaves the function a bundle of its own.
func (r *rig) moveFilesToS3() {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	if err := errors.Join(writer.AddFS(r.files), writer.Close()); err != nil {
		r.Fatal(err)
	}
	r.aws.PutObject(r.name, "bundle.zip", archive.Bytes())
	clear(r.files)
	r.platform()
}

func TestAZipBringsAllThatItsKustomizationNeeds(t *testing.T) {
	r := newRig(t)
	r.overlays()
	r.moveFilesToS3()

	properties := event{"Url": "s3://$NS/bundle.zip", "Kustomize": "overlays/prod", "ImageReplacements": event{"{{TAG}}": "1"}}
	r.answers(request("Create", "A", properties), success)
	r.hasConfigMaps("prod-web")
	r.answers(request("Delete", "A", properties), success)
	r.hasConfigMaps("")
}

func TestAKustomizationInAZipOfOneFolderIsNamedFromEitherRoot(t *testing.T) {
	r := newRig(t)
	clear(r.files)
	r.file("k8s/base/kustomization.yaml", "{resources: [web.yaml], namespace: $NS}")
	r.file("k8s/base/web.yaml", configMap("web", ""))
	r.file("k8s/prod/kustomization.yaml", "{resources: [../base], namePrefix: prod-}")
	r.file("k8s/kustomization.yaml", "{resources: [base], namePrefix: top-}")
	r.moveFilesToS3()

	for folder, want := range map[string]string{"prod": "prod-web", "k8s/prod": "prod-web", `.\k8s\prod\`: "prod-web", ".": "top-web", "k8s": "top-web"} {
		r.task(apply, event{"Url": "s3://$NS/bundle.zip", "Kustomize": folder, "SetName": "$NS", "MaxPrune": 1})
		r.hasConfigMaps(want)
	}
	r.fails(event{"Action": apply, "Url": "s3://$NS/bundle.zip", "Kustomize": "k8s/test"}, object.InvalidInput, "the choices are")

	// To read this one from the zip's root would lose its settings.
	clear(r.files)
	r.file("shop/applier.yaml", "{name: $NS, recordNamespace: $NS}")
	r.file("shop/prod/kustomization.yaml", "{resources: []}")
	r.moveFilesToS3()
	r.fails(event{"Action": apply, "Url": "s3://$NS/bundle.zip", "Kustomize": "shop/prod"}, object.InvalidInput, "the choices are: prod")
}
