package bundle

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/document"
)

// This file knows which fields of a kustomization name other files.

var kustomizationFiles = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// kustomizationsIn minds the case of a name also where the file system does not.
func kustomizationsIn(files fs.FS, folder string) (names []string) {
	entries, _ := fs.ReadDir(files, folder) // to the caller, such a folder has none
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains(kustomizationFiles, entry.Name()) {
			names = append(names, path.Join(folder, entry.Name()))
		}
	}
	return names
}

// use is what a build does with a file.
type use int

const (
	asResource use = iota
	// asPlugin is the configuration of a generator or a transformer, which may name files in turn.
	asPlugin
	asPatch
	// asData is taken byte for byte.
	asData
)

type pathField struct {
	pattern string
	use     use
}

var (
	kustomizationPaths = []pathField{
		{"resources[]", asResource}, {"bases[]", asResource}, {"components[]", asResource},
		{"generators[]", asPlugin}, {"transformers[]", asPlugin}, {"validators[]", asPlugin},
		{"patches[].path", asPatch}, {"patchesStrategicMerge[]", asPatch}, {"patchesJson6902[].path", asPatch},
		{"replacements[].path", asPatch}, {"configurations[]", asPatch}, {"crds[]", asPatch}, {"openapi.path", asPatch},
		{"configMapGenerator[].files[]", asData}, {"configMapGenerator[].envs[]", asData}, {"configMapGenerator[].env", asData},
		{"secretGenerator[].files[]", asData}, {"secretGenerator[].envs[]", asData}, {"secretGenerator[].env", asData},
	}
	builtInPluginPaths = []pathField{
		{"path", asPatch}, {"paths[]", asPatch}, {"replacements[].path", asPatch}, {"targetFilePath", asPatch},
		{"files[]", asData}, {"envs[]", asData}, {"env", asData},
	}
)

// reference is a path in a kustomization, as it was written.
type reference struct {
	path string
	use  use
	line int
}

// inline tells a patch or a plugin's configuration from the path of one.
var inline = regexp.MustCompile(`\n|: |^[{\[]`)

func referencesOf(doc document.Document, fields []pathField) (references []reference) {
	for _, field := range fields {
		for _, entry := range doc.Select(field.pattern) {
			written := entry.Field()
			if _, afterKey, hasKey := strings.Cut(written, "="); hasKey && strings.HasSuffix(field.pattern, "files[]") {
				written = afterKey
			}
			switch isInline := inline.MatchString(written); {
			case isInline && field.use == asPlugin:
				for _, inner := range pluginReferences(written) {
					references = append(references, reference{inner.path, inner.use, entry.Line()})
				}
			case written != "" && (!isInline || field.use != asPatch):
				references = append(references, reference{written, field.use, entry.Line()})
			}
		}
	}
	return references
}

// pluginReferences start at the kustomization that runs the plugin, wherever text is.
func pluginReferences(text string) (references []reference) {
	for doc, err := range document.Split(text, false) {
		if err == nil && doc.Field("apiVersion") == "builtin" {
			references = append(references, referencesOf(doc, builtInPluginPaths)...)
		}
	}
	return references
}

// parseKustomization returns the first document, as Kustomize does, or false if there is none.
func parseKustomization(text string) (doc document.Document, found bool, err error) {
	for doc, err := range document.Split(text, false) {
		if err == nil {
			_, err = new(document.Decoder).Decode(doc) // for its limits, and its repeated keys
		}
		return doc, err == nil, err
	}
	return doc, false, nil
}
