// Package bundle turns files, applier.yaml and replacements into a Plan. It
// uses no network, so whatever it finds is found before the first write.
package bundle

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/internal/document"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	maxObjects     = 10_000
	maxBundleBytes = 64 << 20
)

// Source is what a plan is made from: Files or, when that is nil, Text.
type Source struct {
	Files    fs.FS
	Text     []byte
	TextName string

	Replacements map[string]string
	Secrets      map[string]string
	Namespace    string
	Settings     Settings
}

// Plan is both phases of a bundle, checked and ready to apply.
type Plan struct {
	Settings Settings
	// Namespace is for objects that name none.
	Namespace string
	// Objects are in path order, and in written order within a file.
	Objects  []*Object
	Skipped  []object.SkippedFile
	Deferred []string
	Warnings []string

	held        map[object.ID]*Object
	definitions map[schema.GroupKind]Definition
	secrets     *secrets
}

// Load plans both phases, and reports all the faults that it finds together.
func Load(source Source) (*Plan, error) {
	replacer, err := newReplacer(source.Replacements, source.Secrets)
	if err != nil {
		return nil, err
	}
	l := loader{
		source:   source,
		replacer: replacer,
		plan:     &Plan{Settings: source.Settings, Namespace: cmp.Or(source.Namespace, "default"), secrets: replacer.secrets},
		names:    nameGenerator{set: source.Settings.Name, uses: map[object.ID]int{}},
	}
	if err := l.loadAll(); err != nil {
		return nil, err
	}
	plan := l.plan
	if len(plan.Objects)+len(plan.Skipped)+len(l.faults) == 0 {
		return nil, object.InvalidInput.Errorf("the bundle holds no manifest: it needs an object in a .yaml, .yml or .json file")
	}

	plan.readDefinitions()
	plan.place(plan.knownClusterScoped)
	plan.markAutoscaled()
	if err := object.Join(slices.Concat(l.faults, plan.index(), plan.guardTokens(), plan.checkTypos(replacer))...); err != nil {
		return nil, err
	}
	return plan, nil
}

// In returns the objects of one phase.
func (p *Plan) In(phase object.Phase) []*Object {
	return slices.DeleteFunc(slices.Clone(p.Objects), func(o *Object) bool { return o.Phase != phase })
}

// Find returns the object of either phase that has this identity, or nil.
func (p *Plan) Find(id object.ID) *Object {
	if found := p.held[id]; found != nil || id.Namespace != "" {
		return found
	}
	// Until a cluster has said that a custom kind is cluster-scoped, its
	// objects are planned in a namespace.
	for _, o := range p.Objects {
		if o.Name == id.Name && o.Kind == id.Kind && o.ID().Group == id.Group {
			return o
		}
	}
	return nil
}

// Mask hides the values of secret replacements in a message.
func (p *Plan) Mask(text string) string { return p.secrets.mask(text) }

// Reveals reports whether text holds the value of a secret replacement.
func (p *Plan) Reveals(text string) bool { return p.secrets.occurIn(text) }

// Report returns a report that holds what planning alone knows.
func (p *Plan) Report() *object.Report {
	return &object.Report{Skipped: p.Skipped, Deferred: p.Deferred, Warnings: slices.Clone(p.Warnings)}
}

// index finds the objects that two manifests define.
func (p *Plan) index() (faults []error) {
	p.held = make(map[object.ID]*Object, len(p.Objects))
	for _, o := range p.Objects {
		if first, taken := p.held[o.ID()]; taken {
			faults = append(faults, o.fault("duplicate object: it is first defined at %s:%d; remove one", first.File, first.Line))
			continue
		}
		p.held[o.ID()] = o
	}
	return faults
}

type loader struct {
	source   Source
	replacer *replacer
	names    nameGenerator
	plan     *Plan
	faults   []error

	expandedBytes int
}

// loadAll gathers faults in l.faults. It returns one only where going on is pointless.
func (l *loader) loadAll() error {
	if l.source.Files == nil {
		name := cmp.Or(l.source.TextName, "Manifest")
		if len(l.source.Text) > document.MaxBytes {
			return fileTooLarge(name)
		}
		return l.loadFile(name, l.source.Text)
	}
	names, err := listManifests(l.source.Files)
	if err != nil {
		return err
	}
	for _, name := range names {
		raw, err := readFile(l.source.Files, name)
		if err != nil {
			return err
		}
		if err := l.loadFile(name, raw); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) loadFile(name string, raw []byte) error {
	phase := object.Base
	if strings.HasPrefix(strings.ToLower(path.Base(name)), "post-helm-") {
		phase = object.PostHelm
		l.plan.Deferred = append(l.plan.Deferred, name)
	}
	file := &file{name: name}
	text, err := document.Text(raw)
	if err != nil {
		l.fail(file, object.Ref{}, err)
		return nil
	}
	if open := l.replacer.openTokens(text); len(open) > 0 {
		if l.source.Files == nil {
			return faultAt(name, lineOfText(text, open[0]), "no replacement for %s: give it a value", strings.Join(open, ", "))
		}
		l.plan.Skipped = append(l.plan.Skipped, object.SkippedFile{File: name, Phase: phase, Tokens: open})
		return nil
	}
	if file.text, file.lines, err = l.replacer.replace(text); err != nil {
		l.fail(file, object.Ref{}, err)
		return nil
	}
	return l.loadObjects(file, phase)
}

func (l *loader) loadObjects(file *file, phase object.Phase) error {
	var decoder document.Decoder
	position := -1
	for doc, err := range file.documents() {
		position++
		if err != nil {
			l.fail(file, object.Ref{}, err)
			break
		}
		if len(l.plan.Objects)+len(l.faults) >= maxObjects {
			return faultAt(file.name, file.line(doc.Line()), "the bundle holds more than the limit of %d objects: split it", maxObjects)
		}
		o := &Object{Phase: phase, File: file.name, Line: file.line(doc.Line()), file: file, position: position}
		if err := l.build(o, doc, &decoder); err != nil {
			l.fail(file, object.Ref{Kind: doc.Field("kind"), Namespace: doc.Field("metadata", "namespace"), Name: doc.Field("metadata", "name")}, err)
		} else {
			l.plan.Objects = append(l.plan.Objects, o)
		}
		if decoder.Size > document.MaxBytes {
			break
		}
	}
	if l.expandedBytes += max(decoder.Size, len(file.text)); l.expandedBytes > maxBundleBytes {
		return bundleTooLarge(file.name)
	}
	return nil
}

func (l *loader) fail(file *file, ref object.Ref, err error) {
	entry := object.Entry{Ref: ref, File: file.name, Cause: err.Error()}
	if inText, ok := errors.AsType[*document.Error](err); ok {
		entry.Line = file.line(inText.Line)
	}
	message := l.replacer.secrets.tokens(entry.Err(object.InvalidInput).Error())
	l.faults = append(l.faults, object.InvalidInput.Errorf("%s", message))
}
