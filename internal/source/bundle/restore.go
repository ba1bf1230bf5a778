package bundle

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksapply/eksapply/pkg/object"
)

// maxStoredText leaves room for the lines' own fields, and for the charts as base64.
const maxStoredText = 2 * maxBundleBytes

// Stored is a revision's plan that still lacks the values of its secret replacements.
type Stored struct {
	head  storedHead
	lines *json.Decoder
}

// Open reads the start of what Plan.Pack returned.
func Open(packed []byte) (*Stored, error) {
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	s := &Stored{lines: json.NewDecoder(io.LimitReader(unzipper, maxStoredText))}
	if err := s.lines.Decode(&s.head); err != nil {
		return nil, err
	}
	if s.head.Format != storedFormat {
		return nil, fmt.Errorf("it has format %d, and this eksapply reads %d: upgrade eksapply", s.head.Format, storedFormat)
	}
	return s, nil
}

// References returns, by its key, the reference of each secret replacement. It is "" where the value was given without one.
func (s *Stored) References() map[string]string {
	references := map[string]string{}
	for _, secret := range s.head.Secrets {
		references[secret.Key] = secret.Reference
	}
	return references
}

// Plan reads the rest, which it can do once. Of settings it takes the set's name, namespace and history.
func (s *Stored) Plan(settings Settings, values map[string]string) (*Plan, error) {
	head := s.head
	p := &Plan{
		Settings: Settings{
			Name: settings.Name, RecordNamespace: settings.RecordNamespace, History: settings.History,
			Adopt: head.Adopt, MaxPrune: head.MaxPrune, Restart: head.Restart,
		},
		Namespace: head.Namespace, Overlay: head.Overlay, doubt: head.Doubt, blankValues: head.BlankValues,
		digests: &head.Digests, secrets: secretsFrom(head.Secrets, values),
	}
	p.secrets.addEncoded(head.Encoded)
	for _, ref := range head.Hooks {
		p.hooks = append(p.hooks, &Object{Ref: ref})
	}
	for range head.Objects {
		var line storedObject
		if err := s.lines.Decode(&line); err != nil {
			return nil, errors.New("an object in it cannot be read") // the parser's words could repeat a Secret's data
		}
		o, err := p.restore(line, head.Charts)
		if err != nil {
			return nil, fmt.Errorf("%s: %s", line.Ref, p.secrets.mask(err.Error()))
		}
		p.Objects = append(p.Objects, o)
	}
	p.readDefinitions()
	return p, object.Join(p.index()...)
}

func (p *Plan) restore(line storedObject, charts map[string][]byte) (_ *Object, err error) {
	o := &Object{
		Ref: line.Ref, Phase: line.Phase, File: line.File, Line: line.Line, JSON: line.Manifest, Nulls: line.Nulls, after: line.After,
		NamesNamespace: line.NamesNamespace, Autoscaled: line.Autoscaled, Exported: line.Exported, BoundByServer: line.BoundByServer,
		LikeKubectl: line.LikeKubectl, SkipValidation: line.SkipValidation, HoldsSecretValue: line.Unfilled,
	}
	switch {
	case line.Release != nil:
		return o, p.restoreRelease(o, *line.Release, charts)
	case line.Unfilled:
		o.unfilled = &unfilled{manifest: line.Manifest}
		return o, o.normalizeAnew(p.secrets.valuesInJSON(line.Manifest))
	}
	var manifest struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	err = utiljson.Unmarshal(o.JSON, &manifest)
	o.Annotations = manifest.Metadata.Annotations
	return o, err
}

func (o *Object) normalizeAnew(manifest []byte) (err error) {
	body := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(manifest, &body.Object); err != nil {
		return err
	}
	if _, err := Identify(body, cmp.Or(o.Namespace, "default")); err != nil {
		return err
	}
	var repaired repairs
	if err := repaired.normalize(body); err != nil {
		return err
	}
	body.SetNamespace("")
	o.Annotations, o.Nulls = body.GetAnnotations(), repaired.nulls
	o.JSON, err = encode(body.Object)
	return err
}

func (p *Plan) restoreRelease(o *Object, r storedRelease, charts map[string][]byte) (err error) {
	fill := p.secrets.values
	o.unfilled = &unfilled{annotations: r.Annotations, username: r.Username, password: r.Password, values: r.Values}
	o.Annotations = maps.Clone(r.Annotations)
	for key, value := range o.Annotations {
		o.Annotations[key] = fill(value)
	}
	o.Release = &Release{
		Chart: r.Chart, Repository: r.Repository, Version: r.Version, ArchiveDigest: r.ChartDigest,
		Archive: charts[cmp.Or(r.ChartDigest, r.LockedDigest)], LockedDigest: r.LockedDigest, IsVendored: r.IsVendored,
		Username: fill(r.Username), Password: fill(r.Password), Values: p.secrets.valuesInJSON(r.Values), Patches: r.Patches,
		CreateNamespace: r.CreateNamespace, Wait: r.Wait, Atomic: r.Atomic, SkipCRDs: r.SkipCRDs, KeepsCRDs: r.KeepsCRDs, Timeout: r.Timeout,
	}
	o.JSON, err = encode(o.Release.manifest(o.Ref))
	return err
}

// WithPhaseOf returns the plan with another's objects for one phase, or with none if other is nil.
// Those that the rest of the plan holds too are left out. The result has digests of its own.
func (p *Plan) WithPhaseOf(other *Plan, phase object.Phase) (*Plan, error) {
	mixed := *p
	mixed.digests, mixed.Objects = nil, keep(p.Objects, func(o *Object) bool { return o.Phase != phase })
	if other != nil {
		taken := keep(other.In(phase), func(o *Object) bool { return p.held[o.ID()] == nil || p.held[o.ID()].Phase == phase })
		mixed.Objects, mixed.secrets = slices.Concat(mixed.Objects, taken), p.secrets.joined(other.secrets)
		mixed.doubt, mixed.blankValues = cmp.Or(p.doubt, other.doubt), cmp.Or(p.blankValues, other.blankValues)
		// What p moves into this phase has not arrived, and neither phase lists it now. Like a hook, it is held and not applied.
		mixed.hooks = slices.Concat(p.hooks, keep(p.In(phase), func(o *Object) bool { return other.held[o.ID()] != nil && other.held[o.ID()].Phase != phase }))
	}
	faults := mixed.relink()
	return &mixed, object.Join(faults...)
}

// relink follows a change of the objects, after which some may wait for one that is gone.
func (p *Plan) relink() (faults []error) {
	p.readDefinitions()
	faults = p.index()
	for i, o := range p.Objects {
		relinked := *o
		relinked.after = slices.DeleteFunc(slices.Clone(o.after), func(id object.ID) bool { return p.Find(id) == nil })
		p.Objects[i], p.held[o.ID()] = &relinked, &relinked
	}
	return faults
}
