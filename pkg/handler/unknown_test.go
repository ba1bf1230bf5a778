package handler_test

import (
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestAnUnknownFieldWarnsItsCaller(t *testing.T) {
	r := newRig(t)
	slips := merged(holding("a"), event{"Wait": 60, "namespace": "shop", "Colour": "magenta", "DeploymentTimestamp": "2030-01-01"})
	for _, action := range []string{apply, validate} {
		warnings := asJSON(r.task(action, slips)["Warnings"])
		r.mentions(warnings, `\"Wait\" is unknown, and was ignored: did you mean WaitSeconds?`, "did you mean Namespace?", "Colour")
		r.hides("magenta", warnings)
		r.hides("DeploymentTimestamp", warnings)
	}
	r.mentions(asJSON(r.task(deleteManifests, event{"SetName": "$NS", "Force": true})["Warnings"]), "Force")
	r.answers(request("Create", "A", slips), success, "did you mean WaitSeconds?")
}

func TestAnotherSourceIsNotTakenForThePackagedBundle(t *testing.T) {
	r := newRig(t)
	r.file("a.yaml", configMap("packaged", ""))
	r.answers(request("Create", "A", event{"Chart": "redis", "Values": "{}"}), failed, `"Chart" is unknown`, "packaged bundle")
	for _, name := range []string{"Repository", "Release", "ManifestUrl", "manifest_file", "S3Bucket", "YAML"} {
		r.fails(event{"Action": apply, name: "a"}, object.InvalidInput, name, "give Manifest or Url")
	}
	r.wroteNothing()

	// A state machine gives each step its whole input, with what is meant for the Helm step.
	r.task(apply, event{"Charts": event{"redis": event{}}, "EnabledCharts": []string{"redis"}, "Chart": "", "DeploymentTimestamp": "2030-01-01"})
	r.task(apply, event{"PostHelm": false, "Chart": "redis", "Values": event{}})
	r.task(apply, holding("own"), event{"Release": "2030.1"})
	r.hasConfigMaps("own packaged")
}
