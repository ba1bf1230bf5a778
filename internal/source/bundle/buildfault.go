package bundle

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/internal/source/render/kustomize"
	"github.com/eksapply/eksapply/pkg/object"
)

var (
	quotedWord    = regexp.MustCompile(`["']([^"'\s]+)["']`)
	assignedValue = regexp.MustCompile(`=(.+)`)
)

// explain prefers a fault that has a line of its own to the library's words, which may repeat a Secret.
func (g *gatherer) explain(failure *kustomize.Error, top *input) error {
	var hidden []mask.Secret
	room := maxMaskedDataBytes
	for _, in := range g.order {
		values, err := secretTexts(in)
		if err != nil {
			return g.faultIn(&in.file, object.Ref{}, err)
		}
		for _, value := range values {
			if len(value) <= room && !ordinary.MatchString(value) {
				hidden, room = append(hidden, mask.Secret{Value: value, Piece: dataPiece}), room-len(value)
			}
		}
	}
	at := top
	if names := kustomizationsIn(g.source.Files, failure.Folder); len(names) > 0 {
		at = cmp.Or(g.inputs[names[0]], top)
	}
	const mostBytes = 1000
	cause := g.replacer.secrets.tokens(failure.Cause[:min(len(failure.Cause), 10*mostBytes)])
	line := 0
	for _, word := range quotedWord.FindAllStringSubmatch(cause, -1) {
		if line == 0 && strings.Contains(at.text, word[1]) {
			line = at.line(lineOfText(at.text, word[1]))
		}
	}
	cause = strings.Join(strings.Fields(mask.New(hidden).Mask(cause)), " ")
	return faultAt(at.name, line, "cannot build the kustomization: %s", strings.ToValidUTF8(cause[:min(len(cause), mostBytes)], ""))
}

// secretTexts returns what may be a Secret's value in a file, or why the file does not parse.
func secretTexts(in *input) (texts []string, err error) {
	if in.use == asData {
		for _, assigned := range assignedValue.FindAllStringSubmatch(in.text, 1000) {
			texts = append(texts, strings.TrimSpace(assigned[1]))
		}
		return texts, nil
	}
	var decoder document.Decoder
	for doc, err := range in.documents() {
		if err == nil {
			_, err = decoder.Decode(doc)
		}
		if err != nil {
			return nil, err
		}
		for _, literal := range doc.Select("secretGenerator[].literals[]") {
			_, value, _ := strings.Cut(literal.Field(), "=")
			texts = append(texts, value)
		}
		if doc.Field("kind") == "Secret" {
			for _, value := range slices.Concat(doc.Select("data.*"), doc.Select("stringData.*")) {
				texts = append(texts, value.Field())
			}
		}
	}
	return texts, nil
}
