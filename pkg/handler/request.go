package handler

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/cloud"
	"github.com/eksapply/eksapply/pkg/object"
)

// fields is a JSON object whose values are not decoded yet, so that one bad value spoils no other.
type fields map[string]json.RawMessage

// has reports a field that is given. Templates pass "" for a parameter that is not.
func (f fields) has(name string) bool {
	value := string(f[name])
	return value != "" && value != "null" && value != `""`
}

// text returns a string's content, and any other value as it is spelt.
func (f fields) text(name string) string {
	text := string(f[name])
	if !f.has(name) {
		return ""
	}
	_ = json.Unmarshal(f[name], &text)
	return text
}

// object returns a field's own fields, or nil if it is no object.
func (f fields) object(name string) (inner fields) {
	_ = json.Unmarshal(f[name], &inner)
	return inner
}

// request is the fields of a task, or a custom resource's properties.
type request struct {
	cluster cloud.Cluster

	manifest     manifestText
	url          string
	kustomize    string
	namespace    string
	replacements map[string]string
	secretRefs   map[string]string
	setName      string
	adopt        *bool
	maxPrune     *int
	history      *int

	recordNamespace         string
	revision                *int
	rollbackOnFailure, mend bool
	execution               execution

	postHelm, dryRun bool
	// onlyReviews lets a plan do without the secrets that the function may not read.
	onlyReviews     bool
	wait            time.Duration
	outputs         map[string]applier.Output
	deploymentToken json.RawMessage

	skipDeletion  bool
	deleteAdopted *bool
	deleteData    bool

	submitted manifestText
	subject   object.Ref
	jobs      applier.JobQuery

	// warnings are about the request's own fields.
	warnings []string
}

// manifestText is manifests that came as text or, failing that, as the JSON of objects.
type manifestText struct {
	text      []byte
	asObjects bool
}

func (r *request) isForPackage() bool { return r.manifest.text == nil && r.url == "" }

func (r *request) phase() object.Phase {
	if r.postHelm {
		return object.PostHelm
	}
	return object.Base
}

// targets maps the name of each field that a kind of caller may give to where it goes.
type targets map[string]any

func (r *request) platformTargets() targets {
	return targets{
		"ClusterName": &r.cluster.Name, "Region": &r.cluster.Region, "RoleArn": &r.cluster.RoleARN,
		"Manifest": &r.manifest, "Url": &r.url, "Kustomize": &r.kustomize, "Namespace": &r.namespace,
		"ImageReplacements": &r.replacements, "SecretReplacements": &r.secretRefs,
		"SetName": &r.setName, "Adopt": &r.adopt, "MaxPrune": &r.maxPrune,
		"History": &r.history, "RollbackOnFailure": &r.rollbackOnFailure, "Execution": &r.execution,
		"PostHelm": &r.postHelm, "DryRun": &r.dryRun, "WaitSeconds": &r.wait, "Outputs": &r.outputs,
		"DeploymentToken":           &r.deploymentToken,
		"SkipDeletionOnStackDelete": &r.skipDeletion, "FailOnDeleteError": new(bool),
		"DeleteAdopted": &r.deleteAdopted, "DeleteData": &r.deleteData,
	}
}

func (r *request) tenantTargets() targets {
	return targets{
		"ClusterName": &r.cluster.Name, "Region": &r.cluster.Region, "Namespace": &r.namespace, "DryRun": &r.dryRun,
		"Manifests": &r.submitted, "ApiVersion": &r.subject.APIVersion, "Kind": &r.subject.Kind, "Name": &r.subject.Name,
		"Status": &r.jobs.Status, "LabelSelector": &r.jobs.LabelSelector,
	}
}

// perilousFields do harm when they are ignored: gates close, a dry run writes, a limit is not held,
// or the function's own bundle, set or cluster stands in for the one that was meant.
var perilousFields = []string{
	"ImageReplacements", "SecretReplacements", "DryRun", "SkipDeletionOnStackDelete", "Manifest", "Url", "SetName", "ClusterName", "MaxPrune", "Kustomize", "Revision",
}

// parseRequest fills in all that it can, also when it returns an error.
func (call *invocation) parseRequest(given fields, targetsOf func(*request) targets) (*request, error) {
	r := &request{}
	targets := targetsOf(r)
	var faults []error
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(given)) {
		target, known := targets[name]
		switch {
		// Empty replacements would close every gate, and an empty token is echoed like any other.
		case known && (given.has(name) || name == "ImageReplacements" || name == "DeploymentToken"):
			if err := decodeField(given, name, target); err != nil {
				faults = append(faults, object.InvalidInput.Errorf("%s %v", name, err))
			}
		case known && fallsBackOnPackage(name, given):
			faults = append(faults, object.InvalidInput.Errorf("%s is empty: leave it out if you mean the packaged bundle", name))
		case known, name == "Action", name == "ServiceToken", name == "ServiceTimeout":
		default:
			if meant := targets.nearPerilous(name, given); meant != "" {
				faults = append(faults, object.InvalidInput.Errorf("the field %q is unknown: did you mean %s?", name, meant))
			} else {
				unknown = append(unknown, clip(name, 100))
			}
		}
	}
	if len(unknown) > 0 {
		call.log.Warn("ignoring unknown fields", "fields", unknown)
		faults = append(faults, r.judgeUnknown(unknown, given, targets))
	}
	r.cluster.Name, r.cluster.Region = cmp.Or(r.cluster.Name, call.config.ClusterName), cmp.Or(r.cluster.Region, call.config.Region)
	if call.config.replacesKubectl() { // a task connects, and finds records, as its resources do
		r.cluster.RoleOnlyForToken, r.recordNamespace = true, cmp.Or(r.recordNamespace, call.config.RecordNamespace)
	}
	if r.cluster.Name == "" {
		faults = append(faults, object.InvalidInput.Errorf("ClusterName is missing: give it, or set CLUSTER_NAME on the function"))
	}
	if r.manifest.text != nil && r.url != "" {
		faults = append(faults, object.InvalidInput.Errorf("both Manifest and Url are given: give one"))
	}
	return r, object.Join(faults...)
}

// fallsBackOnPackage reports an empty field that, taken as absent, would have the packaged bundle applied or deleted.
func fallsBackOnPackage(name string, given fields) bool {
	switch given.text("Action") {
	case "delete_manifests":
		return name == "SetName"
	case "rollback_manifests": // an execution can undo only what it did itself
		return name == "SetName" && !given.has("Execution")
	}
	return (name == "Manifest" || name == "Url") && !given.has("Manifest") && !given.has("Url")
}

// takeASet are the actions that fall back on another set, or on all, without a SetName.
var takeASet = []string{"delete_manifests", "rollback_manifests", "check_drift"}

func (t targets) nearPerilous(name string, given fields) string {
	// The terminal tool calls it --name.
	if (strings.EqualFold(name, "Name") || strings.EqualFold(name, "Set")) && slices.Contains(takeASet, given.text("Action")) && !given.has("SetName") {
		return "SetName"
	}
	for _, field := range perilousFields {
		if t[field] != nil && !given.has(field) && levenshtein.ComputeDistance(strings.ToLower(clip(name, 100)), strings.ToLower(field)) <= 1 {
			return field
		}
	}
	return ""
}

// decodeField takes booleans and numbers as strings too, which is how CloudFormation sends them.
// No error repeats a value: it may be a secret in the wrong place.
func decodeField(given fields, name string, target any) error {
	raw, text := given[name], strings.TrimSpace(given.text(name))
	switch target := target.(type) {
	case *string:
		if json.Unmarshal(raw, target) != nil {
			return errors.New("must be a string")
		}
	case **bool:
		*target = new(bool)
		return decodeField(given, name, *target)
	case *bool:
		*target = strings.EqualFold(text, "true")
		if !*target && !strings.EqualFold(text, "false") {
			return errors.New("must be true or false")
		}
	case **int:
		count, err := strconv.Atoi(text)
		*target = &count
		if err != nil || count < 0 {
			return errors.New("must be a whole number, 0 or more")
		}
	case *time.Duration:
		const aDay = 24 * 60 * 60
		seconds, err := strconv.ParseFloat(text, 64)
		if err != nil || !(seconds >= 0 && seconds <= aDay) {
			return fmt.Errorf("must be a number of seconds, from 0 to %d", aDay)
		}
		*target = time.Duration(seconds * float64(time.Second))
	case *json.RawMessage:
		*target = raw
		if len(raw) > 2048 {
			return errors.New("is longer than the limit of 2,048 bytes")
		}
	case *manifestText:
		*target = manifestText{text: []byte(given.text(name)), asObjects: raw[0] != '"'}
		if !strings.ContainsRune(`"[{`, rune(raw[0])) {
			return errors.New("must be YAML or JSON text, or an array of objects")
		}
	case *execution:
		if json.Unmarshal(raw, target) != nil || target.ID == "" {
			return errors.New("must have an Id and, as Since, the time at which its step began")
		}
	case *map[string]string:
		return decodeTexts(raw, target)
	case *map[string]applier.Output:
		return decodeOutputs(raw, target)
	}
	return nil
}

func decodeTexts(raw json.RawMessage, texts *map[string]string) error {
	var values map[string]any
	if json.Unmarshal(raw, &values) != nil || values == nil {
		return errors.New("must be a mapping of strings to strings")
	}
	*texts = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		text, isText := values[key].(string)
		if !isText {
			return fmt.Errorf("has a value for %q that is not a string: put quotes around it", key)
		}
		(*texts)[key] = text
	}
	return nil
}

func decodeOutputs(raw json.RawMessage, outputs *map[string]applier.Output) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(outputs); err != nil {
		return fmt.Errorf("must map each name to {Kind, JsonPath, ApiVersion, Namespace, Name}: %w", err)
	}
	return nil
}
