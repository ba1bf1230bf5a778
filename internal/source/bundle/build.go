package bundle

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/pkg/object"
)

// FieldError is a fault in one field of a manifest.
type FieldError struct {
	Field, Cause string
	pastLimit    bool
}

func (e *FieldError) Error() string { return e.Field + " " + e.Cause }

func badField(field, format string, args ...any) error {
	return &FieldError{Field: field, Cause: fmt.Sprintf(format, args...)}
}

// build fills in o from its document. lineOf finds a field, or with "" the object, in o's file.
func (l *loader) build(o *Object, doc document.Document, decoder *document.Decoder, lineOf func(field string) int) error {
	secrets := l.replacer.secrets
	decoder.Rewrite = l.secretFiller(o)
	fields, err := decoder.Decode(doc)
	if err != nil {
		return err
	}
	if err := l.refuseSecretIdentity(doc); err != nil {
		return atField(lineOf, err)
	}
	var repaired repairs
	if err := l.fill(o, &unstructured.Unstructured{Object: fields}, &repaired); err != nil {
		if _, elsewhere := errors.AsType[*otherFileError](err); elsewhere {
			return err
		}
		fault := atField(lineOf, err)
		if o.HoldsSecretValue {
			fault.Cause = secrets.mask(fault.Cause)
		}
		return fault
	}
	o.Nulls, o.lostPorts = repaired.nulls, repaired.lostPorts
	for _, warning := range repaired.warnings {
		o.warnings = append(o.warnings, document.Error{Line: o.file.line(lineOf(warning.Field)), Cause: secrets.mask(warning.Error())})
	}
	if o.HoldsSecretValue {
		o.unfilled, err = readUnfilled(o, doc, repaired.valuesTexts)
	}
	return err
}

// secretFiller puts the values of secret replacements into the strings of o.
func (l *loader) secretFiller(o *Object) func(string) string {
	return func(text string) string {
		if !l.replacer.secrets.standsIn(text) {
			return text
		}
		o.HoldsSecretValue = true
		return l.replacer.secrets.values(text)
	}
}

// atField gives an error the line of the field that it is about.
func atField(lineOf func(field string) int, err error) *document.Error {
	fault := &document.Error{Line: lineOf(""), Cause: err.Error()}
	if inField, ok := errors.AsType[*FieldError](err); ok {
		fault.Line, fault.PastLimit = lineOf(inField.Field), inField.pastLimit
	}
	return fault
}

func (l *loader) refuseSecretIdentity(doc document.Document) error {
	public := [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "generateName"}, {"metadata", "namespace"}}
	for _, field := range public {
		if l.replacer.secrets.standsIn(doc.Field(field...)) {
			return badField(strings.Join(field, "."), "may not hold a secret replacement: results and logs show it")
		}
	}
	if isRelease(typeOf(doc)) {
		return l.refuseSecretSource(doc)
	}
	return nil
}

func (l *loader) fill(o *Object, body *unstructured.Unstructured, repaired *repairs) (err error) {
	if body.GetName() == "" && body.GetGenerateName() != "" {
		body.SetName(l.names.next(body, l.plan.Namespace))
	}
	o.NamesNamespace = body.GetNamespace() != ""
	if o.Ref, err = Identify(body, l.plan.Namespace); err != nil {
		return err
	}
	o.Exported = isExported(body)
	o.BoundByServer = body.GetAnnotations()["pv.kubernetes.io/bound-by-controller"] != ""
	if err := repaired.normalize(body); err != nil {
		return err
	}
	o.Annotations = body.GetAnnotations()
	if err := checkMarks(body); err != nil {
		return err
	}
	if isRelease(o.Ref) {
		if err := l.planRelease(o, body, repaired); err != nil {
			return err
		}
	}

	body.SetNamespace("")
	if o.JSON, err = encode(body.Object); err != nil {
		return err
	}
	secrets := l.replacer.secrets
	if bytes.Contains(o.JSON, []byte(secrets.prefix)) || slices.ContainsFunc(repaired.nulls, func(path []string) bool { return secrets.standsIn(path[len(path)-1]) }) {
		return errSecretInKey
	}
	return nil
}

// encode is json.Marshal without the escapes that make HTML six times as long.
func encode(fields any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(fields)
	return bytes.TrimSpace(encoded.Bytes()), err
}

// nameGenerator names objects that have only generateName. A name follows
// from the set, so it lasts as long as the set, whichever run is cut short.
type nameGenerator struct {
	set  string
	uses map[object.ID]int
}

func (g nameGenerator) next(body *unstructured.Unstructured, defaultNamespace string) string {
	const suffixLength, maxLength = 5, 63
	prefix := body.GetGenerateName()
	id := object.ID{Kind: body.GetKind(), Namespace: cmp.Or(body.GetNamespace(), defaultNamespace), Name: prefix}
	g.uses[id]++
	seed := fmt.Sprintf("%s\x00%s\x00%d", cmp.Or(g.set, rand.Text()), prefix, g.uses[id])
	suffix := fmt.Sprintf("%x", sha256.Sum256([]byte(seed)))[:suffixLength]
	return prefix[:min(len(prefix), maxLength-suffixLength)] + suffix
}
