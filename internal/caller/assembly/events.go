package assembly

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/unknown"
)

// BundleType is the resource type of a bundle.
const BundleType = "Custom::KubernetesManifest"

// changesACluster leaves out KubernetesObjectValue, which only reads.
func changesACluster(resourceType string) bool {
	return resourceType == BundleType ||
		slices.Contains([]string{"KubernetesResource", "HelmChart", "KubernetesPatch"}, strings.TrimPrefix(resourceType, "Custom::AWSCDK-EKS-"))
}

// Event is what CloudFormation would send for one resource.
type Event struct {
	// Path is the construct's, as far as the template tells it.
	Path string
	// RequestType is "" where only the cluster can tell a Create from an Update, or from no event at all.
	RequestType string
	// ResourceType is "" for the Delete of a resource that is known only from its record.
	ResourceType                   string
	StackID, LogicalID, PhysicalID string
	Properties, OldProperties      map[string]any
	// Environment is that of the function which gets the event, or nil if the app does not define it.
	Environment map[string]string
	// Asset is the local file or folder behind its Url or ChartAssetURL.
	Asset string
	// HasSecret means that its properties, or the old ones, have a NoEcho parameter or a reference to a secret.
	HasSecret bool
}

// jsonProperties are the texts of JSON among those of CDK's own resources.
var jsonProperties = []string{"Manifest", "Values", "ApplyPatchJson", "RestorePatchJson"}

// Cluster returns the name of the event's cluster, which may be unknown or "".
func (e Event) Cluster() string {
	name, _ := e.Properties["ClusterName"].(string)
	return cmp.Or(name, e.Environment["CLUSTER_NAME"])
}

// Deployment is what deploying some stacks comes to.
type Deployment struct {
	Events []Event
	// Idle are the resources that are as deployed, and so get no event.
	Idle []Event
	// Unchecked says what cannot be foretold.
	Unchecked []string
}

// Deploy foretells the deployment of some of the app's stacks.
func (a *App) Deploy(stacks []*Stack) (d Deployment, _ error) {
	for _, s := range stacks {
		old := &Stack{app: a, Name: s.Name, Path: s.Path, Account: s.Account, Region: s.Region}
		if err := old.readDeployed(s.deployed, s); err != nil {
			return d, err
		}
		d.addPresent(s, old)
		d.addLeaving(old, s)
	}
	return d, nil
}

func (d *Deployment) addPresent(s, old *Stack) {
	isKnown := s.root().deployed == nil || s.root().deployed.Template != nil
	for _, id := range slices.Sorted(maps.Keys(s.Resources)) {
		if nested := s.nested[id]; nested != nil {
			d.addPresent(nested, cmp.Or(old.nested[id], &Stack{}))
		}
		if !changesACluster(s.Resources[id].Type) {
			continue
		}
		e := s.event(id)
		if condition := s.Resources[id].Condition; condition != "" {
			d.Unchecked = append(d.Unchecked, fmt.Sprintf("%s, since only CloudFormation knows its condition %s", e.Path, condition))
			continue
		}
		switch {
		case !isKnown:
		case e.PhysicalID == "":
			e.RequestType = "Create"
		default:
			was := old.event(id)
			e.RequestType, e.OldProperties, e.HasSecret = "Update", was.Properties, e.HasSecret || was.HasSecret
		}
		if reflect.DeepEqual(e.Properties, e.OldProperties) {
			d.Idle = append(d.Idle, e)
			continue
		}
		if e.OldProperties != nil {
			s.app.markChanges(e.Properties, e.OldProperties, jsonProperties)
			replacements, _ := e.Properties["ImageReplacements"].(map[string]any)
			oldReplacements, _ := e.OldProperties["ImageReplacements"].(map[string]any)
			s.app.markChanges(replacements, oldReplacements, slices.Collect(maps.Keys(replacements)))
		}
		d.Events = append(d.Events, e)
	}
}

func (a *App) markChanges(texts, old map[string]any, names []string) {
	for _, name := range names {
		if text, isText := texts[name].(string); isText {
			texts[name] = a.Unknown.Since(text, fmt.Sprint(old[name]))
		}
	}
}

// addLeaving takes nil as next for a nested stack that leaves.
func (d *Deployment) addLeaving(old, next *Stack) {
	if old.deployed == nil {
		return
	}
	stays := func(id string) bool {
		return next != nil && next.Resources[id].Type != "" || strings.HasPrefix(old.Resources[id].DeletionPolicy, "Retain")
	}
	for _, id := range slices.Sorted(maps.Keys(old.nested)) {
		if nested := old.nested[id]; nested.next != nil || !stays(id) {
			d.addLeaving(nested, nested.next)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(old.deployed.PhysicalIDs)) {
		if !stays(id) && (old.deployed.Template == nil || changesACluster(old.Resources[id].Type)) {
			e := old.event(id)
			e.RequestType = "Delete"
			d.Events = append(d.Events, e)
		}
	}
}

func (s *Stack) event(logicalID string) Event {
	r := s.Resources[logicalID]
	e := Event{
		Path: s.Path + "/" + logicalID, ResourceType: r.Type, Environment: s.environmentOf(r.Properties["ServiceToken"]),
		StackID: cmp.Or(s.deployed.id(), "arn:aws:cloudformation:::stack/"+s.Name+"/new"), LogicalID: logicalID, PhysicalID: s.deployed.physicalID(logicalID),
	}
	if path, isText := r.Metadata["aws:cdk:path"].(string); isText {
		e.Path = strings.TrimSuffix(strings.TrimSuffix(path, "/Default"), "/Resource")
	}
	e.Properties, _ = s.evaluate(r.Properties).(map[string]any)
	for name, value := range e.Properties {
		switch text, _ := value.(string); {
		case name == "Url", name == "ChartAssetURL":
			e.Asset = s.app.Asset(text)
		case r.Type != BundleType && slices.Contains(jsonProperties, name):
			e.Properties[name] = unknown.QuoteIn(text)
		}
	}
	e.HasSecret = s.app.hasSecret(fmt.Sprint(e.Properties))
	return e
}

// contentProperties say what is applied, and not how or where from.
var contentProperties = append([]string{"ImageReplacements", "Namespace", "Release", "Chart", "Repository", "Version"}, jsonProperties...)

// HasUnknownContent reports an event that Guessing would change.
func (e Event) HasUnknownContent() bool {
	return slices.ContainsFunc(contentProperties, func(name string) bool { return unknown.In(fmt.Sprint(e.Properties[name])) })
}

// Guessing returns the event with one text for all the unknown values of its content. In JSON, a mapping or list stands bare.
func (e Event) Guessing(guess string) Event {
	e.Properties = maps.Clone(e.Properties)
	for _, name := range contentProperties {
		encoded, _ := json.Marshal(e.Properties[name]) // it came from JSON
		text := string(encoded)
		for _, word := range unknown.Words(text) {
			if strings.ContainsAny(guess, "{[") {
				text = strings.ReplaceAll(text, `\"`+word+`\"`, guess)
			}
			e.Properties[name] = json.RawMessage(unknown.Replace(text, guess))
		}
	}
	return e
}

// Alone returns the Create of a resource apart from its template, with the names of all that it refers to.
func Alone(resourceType string, properties map[string]any) (Event, unknown.Values) {
	s := &Stack{app: newApp(), Name: "Stack", template: template{Resources: map[string]resource{"Resource": {Type: resourceType, Properties: properties}}}}
	e := s.event("Resource")
	e.RequestType = "Create"
	return e, s.app.Unknown
}

// RecordNamespaces returns those that the app's functions are given, for a caller who may not look everywhere.
func (a *App) RecordNamespaces() (namespaces []string) {
	var visit func(*Stack)
	visit = func(s *Stack) {
		for _, r := range s.Resources {
			if changesACluster(r.Type) {
				namespaces = append(namespaces, s.environmentOf(r.Properties["ServiceToken"])["EKSAPPLY_RECORD_NAMESPACE"])
			}
		}
		for _, nested := range s.nested {
			visit(nested)
		}
	}
	for _, s := range a.Stacks {
		visit(s)
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(namespaces))), func(namespace string) bool { return namespace == "" })
}
