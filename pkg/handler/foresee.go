package handler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/caller/assembly"
	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/internal/source/unknown"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/cloud"
	"github.com/eksapply/eksapply/pkg/object"
)

// ErrUnforeseeable is the error of an event that the app does not say enough about.
var ErrUnforeseeable = errors.New("the app does not say what it applies")

// Secrets reads secret replacements, as cloud.Account.Secrets does.
type Secrets func(ctx context.Context, references map[string]string) (values, pinned map[string]string, _ error)

// Foresee reads an event that a CDK app is yet to send, as the function would. Without secrets, it takes them all for unread.
func Foresee(ctx context.Context, event assembly.Event, secrets Secrets) (applier.StackRequest, error) {
	properties, others := knownFields(event.Properties)
	next, err := foresee(ctx, event, properties, secrets)
	if next.UnknownOptions = others; err != nil && slices.ContainsFunc(slices.Collect(maps.Keys(event.Properties)), func(name string) bool {
		return !slices.Contains(connection, name) && unknown.IsWhole(strings.Trim(fmt.Sprint(event.Properties[name]), `"`))
	}) {
		err = ErrUnforeseeable
	}
	return next, err
}

func foresee(ctx context.Context, event assembly.Event, properties fields, secrets Secrets) (applier.StackRequest, error) {
	config := configOf(func(name string) string { return event.Environment[name] })
	stack := response{StackID: event.StackID, LogicalResourceID: event.LogicalID, PhysicalResourceID: event.PhysicalID}
	next := applier.StackRequest{Path: event.Path, HasSecret: event.HasSecret, Before: fmt.Sprint(event.OldProperties), Request: cdk.Request{
		Type: cdk.RequestType(event.RequestType), Stack: event.StackID, LogicalID: event.LogicalID, PhysicalID: stack.owner(),
		DeleteData: config.DeleteData, RecordNamespace: config.RecordNamespace,
	}}
	if kind, isCDKs := cdkTypes[strings.TrimPrefix(event.ResourceType, cdkPrefix)]; isCDKs {
		old, _ := knownFields(event.OldProperties)
		given := &cdkProperties{given: properties, old: old, deleting: next.Type == cdk.Delete}
		next.Resource, next.DeleteData = kind.read(given), config.DeleteData || !config.BehindProvider // as CDK's own handler does
		return next, object.Join(given.faults...)
	}
	if event.ResourceType == "" {
		next.IsBlind, next.Delete = true, applier.DeleteOptions{KeepAdopted: true}
		return next, nil
	}

	config.ClusterName = cmp.Or(config.ClusterName, "any")
	call := &invocation{Handler: &Handler{config: config}, log: slog.New(slog.DiscardHandler)}
	if next.Type == cdk.Delete {
		r, err := call.parseDelete(properties, stack, deleteSwitches...)
		next.Delete = r.stackDeletion()
		return next, err
	}
	r, err := call.parseRequest(properties, (*request).platformTargets)
	if err != nil {
		return next, err
	}
	r.setName, r.postHelm = stack.setName(), r.postHelm && r.manifest.text == nil
	next.Phase, next.Outputs, next.Bundle = r.phase(), r.outputs, &applier.Bundle{Text: r.manifest.text}
	if r.manifest.text == nil {
		if event.Asset == "" {
			return next, ErrUnforeseeable
		}
		files, err := cloud.Local(event.Asset)
		if err != nil {
			return next, err
		}
		next.Bundle = &applier.Bundle{Files: files.Files(r.kustomize), Text: files.Text, TextName: files.Name}
	}
	r.fillIn(next.Bundle)
	return next, readKnownSecrets(ctx, next.Bundle, r.secretRefs, secrets)
}

// textProperties can be read with a stand-in in them. Any other that has one is a number, a switch or the like, and counts as not given.
var textProperties = []string{
	"Manifest", "Url", "Namespace", "ImageReplacements", "SecretReplacements", "Outputs", "Kustomize", "PruneLabel",
	"Release", "Chart", "ChartAssetURL", "Repository", "Version", "Values", "ResourceName", "ResourceNamespace", "ApplyPatchJson", "RestorePatchJson",
	"ObjectType", "ObjectName", "ObjectNamespace", "JsonPath",
}

// connection are the properties that only say how to reach the cluster.
var connection = []string{"ServiceToken", "ClusterName", "RoleArn", "Region"}

// knownFields also returns the text of the options that it leaves out.
func knownFields(properties map[string]any) (known fields, others string) {
	if properties != nil {
		known = fields{}
	}
	for name, value := range properties {
		if text := encode(value); slices.Contains(textProperties, name) || !unknown.In(string(text)) {
			known[name] = text
		} else if !slices.Contains(connection, name) {
			others += string(text)
		}
	}
	return known, others
}

func readKnownSecrets(ctx context.Context, bundle *applier.Bundle, references map[string]string, secrets Secrets) (err error) {
	known, unread := maps.Clone(references), map[string]string{}
	for key, reference := range references {
		if secrets == nil || unknown.In(reference) {
			delete(known, key)
			unread[key] = "only CloudFormation knows which secret that is"
		}
	}
	if len(known) > 0 {
		bundle.Secrets, bundle.SecretReferences, err = secrets(ctx, known)
		var refused map[string]string
		if refused, err = applier.UnreadSecrets(err); err != nil { // the deployment may be about to make it
			refused = map[string]string{}
			for key := range known {
				refused[key] = "it could not be read (" + err.Error() + ")"
			}
		}
		maps.Copy(unread, refused)
	}
	bundle.UnreadSecrets = unread
	return nil
}
