package bundle

import (
	"cmp"
	"errors"
	"path"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/pkg/object"
)

type loader struct {
	source   Source
	replacer *replacer
	names    nameGenerator
	plan     *Plan
	faults   []error

	expandedBytes int
	// carried counts the charts and values files. charts holds the former by their real paths or, if they are vendored, their digests.
	carried budget
	charts  map[string]localChart
	lock    func() (Lock, error)
	// skims is for Releases.
	skims bool
}

func newLoader(source Source) (*loader, error) {
	replacer, err := newReplacer(source.Replacements, newSecrets(source.Secrets, source.SecretReferences))
	if err != nil {
		return nil, err
	}
	if source.Namespace != "" {
		if err := checkNamespace("the default namespace", source.Namespace); err != nil {
			return nil, object.InvalidInput.Errorf("%w", err)
		}
	}
	for _, feature := range source.Settings.Features {
		replacer.gates = append(replacer.gates, feature.token())
	}
	return &loader{
		source:   source,
		replacer: replacer,
		plan:     &Plan{Settings: source.Settings, Namespace: cmp.Or(source.Namespace, "default"), FromText: source.Files == nil, secrets: replacer.secrets, needsOff: source.NeedsOff},
		names:    nameGenerator{set: source.Settings.Name, uses: map[object.ID]int{}},
	}, nil
}

// loadAll gathers faults in l.faults. It returns one only where going on is pointless.
func (l *loader) loadAll() error {
	l.carried.files, l.charts = l.source.Files, map[string]localChart{}
	l.lock = sync.OnceValues(func() (Lock, error) { return ReadLock(l.source.Files) })
	folder, err := l.chosenKustomization()
	if err != nil {
		return err
	}
	if l.source.Files == nil {
		name := cmp.Or(l.source.TextName, "Manifest")
		if len(l.source.Text) > document.MaxBytes {
			return fileTooLarge(name)
		}
		return l.loadFile(decodeFile(name, l.source.Text))
	}
	l.plan.Warnings = blankSettings(l.source.Files)
	if folder != "" {
		l.plan.Overlay = folder
		return l.loadKustomization(folder)
	}
	return l.loadFolder()
}

func (l *loader) loadFolder() error {
	listed, err := listManifests(l.source.Files)
	if err != nil {
		return err
	}
	written, claimed, err := l.readAll(listed.manifests)
	if err != nil {
		return err
	}
	var strays []error
	for _, folder := range listed.charts {
		if !matchesAny(claimed.charts, folder) {
			strays = append(strays, strayChart(folder))
		}
	}
	for i, file := range written {
		written[i] = writtenFile{} // its text is not needed once it is replaced
		if claimed.takesAsValues(file.name, file.text) {
			l.replacer.openTokens(file.text) // a key is in use also while its release is gated off
		} else if err := l.loadFile(file); err != nil {
			return err
		}
	}
	// A release that does not parse names nothing, so its own fault comes first.
	l.faults = append(l.faults, strays...)
	return nil
}

// writtenFile is a file before its replacements.
type writtenFile struct {
	name, text string
	notText    error
}

func decodeFile(name string, raw []byte) writtenFile {
	text, err := document.Text(raw)
	return writtenFile{name, text, err}
}

func (l *loader) readAll(names []string) (written []writtenFile, claimed claims, err error) {
	for _, name := range names {
		raw, err := readFile(l.source.Files, name)
		if err != nil {
			return nil, claimed, err
		}
		file := decodeFile(name, raw)
		written = append(written, file)
		if MayHoldRelease(file.text) {
			claimed.add(file.text)
			if replaced, _, err := l.replacer.replace(file.text); err == nil && replaced != file.text { // loading reports the error
				claimed.add(replaced)
			}
		}
	}
	return written, claimed, nil
}

func phaseOf(file string) object.Phase {
	if strings.HasPrefix(strings.ToLower(path.Base(file)), "post-helm-") {
		return object.PostHelm
	}
	return object.Base
}

func (l *loader) loadFile(written writtenFile) (err error) {
	name, text := written.name, written.text
	phase := phaseOf(name)
	if phase == object.PostHelm {
		l.plan.Deferred = append(l.plan.Deferred, name)
	}
	file := &file{name: name}
	if written.notText != nil {
		return l.fail(file, object.Ref{}, written.notText)
	}
	if l.skims {
		return l.skimFile(file, text)
	}
	if strings.TrimSpace(text) == "" {
		l.plan.Blank = append(l.plan.Blank, name)
	}
	open, remedy := l.replacer.openTokens(text), ""
	if l.source.Files != nil {
		if gates := l.replacer.closedGates(open); len(gates) > 0 || len(open) > 0 && l.source.Settings.UnfilledTokens == skipFile {
			l.plan.Skipped = append(l.plan.Skipped, object.SkippedFile{File: name, Phase: phase, Tokens: open})
			l.noteGated(text, gates)
			return nil
		}
		remedy = " or, if the file is optional, declare the token as a gate under features in applier.yaml"
	}
	if err := l.replacer.checkFilled(text, open, remedy); err != nil {
		return l.fail(file, object.Ref{}, err)
	}
	if file.text, file.lines, err = l.replacer.replace(text); err != nil {
		return l.fail(file, object.Ref{}, err)
	}
	first := len(l.plan.Objects)
	err = l.loadObjects(file, phase)
	l.plan.shelve(file, l.plan.Objects[first:])
	return err
}

func (l *loader) loadObjects(file *file, phase object.Phase) error {
	var decoder document.Decoder
	before, encodedBytes := l.expandedBytes, 0
	l.expandedBytes += len(file.text)
	for doc, err := range file.documents() {
		if err != nil {
			return l.fail(file, object.Ref{}, err)
		}
		if len(l.plan.Objects)+len(l.faults) >= maxObjects {
			return faultAt(file.name, file.line(doc.Line()), "the bundle holds more than the limit of %d objects: split it", maxObjects)
		}
		o := &Object{Phase: phase, File: file.name, Line: file.line(doc.Line()), file: file, bookmark: doc.Bookmark()}
		if err := l.build(o, doc, &decoder, doc.LineOf); err == nil {
			l.plan.Objects = append(l.plan.Objects, o)
		} else if err := l.fail(file, refOf(doc), err); err != nil {
			return err
		}
		encodedBytes += len(o.JSON)
		for _, path := range o.Nulls {
			encodedBytes += pathBytes(path)
		}
		l.expandedBytes = before + max(len(file.text), decoder.Size, encodedBytes)
		if l.expandedBytes > maxBundleBytes {
			return bundleTooLarge(file.name)
		}
	}
	return nil
}

func typeOf(doc document.Document) object.Ref {
	return object.Ref{APIVersion: strings.TrimSpace(doc.Field("apiVersion")), Kind: strings.TrimSpace(doc.Field("kind"))}
}

func refOf(doc document.Document) object.Ref {
	return object.Ref{Kind: doc.Field("kind"), Namespace: doc.Field("metadata", "namespace"), Name: doc.Field("metadata", "name")}
}

// fail notes a fault, or returns it if it is past a limit.
func (l *loader) fail(file *file, ref object.Ref, err error) error {
	fault := l.faultIn(file, ref, err)
	if inText, ok := errors.AsType[*document.Error](err); ok && inText.PastLimit {
		return fault
	}
	l.faults = append(l.faults, fault)
	return nil
}

func (l *loader) faultIn(file *file, ref object.Ref, err error) error {
	if elsewhere, ok := errors.AsType[*otherFileError](err); ok {
		file = elsewhere.file
	}
	entry := object.Entry{Ref: ref, File: file.name, Cause: err.Error()}
	if inText, ok := errors.AsType[*document.Error](err); ok {
		entry.Line = file.line(inText.Line)
	}
	return object.InvalidInput.Errorf("%s", l.replacer.secrets.tokens(entry.Err(object.InvalidInput).Error()))
}
