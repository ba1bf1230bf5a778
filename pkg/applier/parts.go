package applier

import (
	"cmp"
	"io/fs"

	"github.com/eksapply/eksapply/internal/source/bundle"
)

// Part is one of several sources of a bundle. Each is read as it would be alone, and must hold a manifest
// or the one applier.yaml. Their objects make one plan, in the order of the parts.
type Part struct {
	// Name tells it from the others in messages. A text's also decides its phase, as a file's name does.
	Name string
	// Files is a folder. Text is one file, used when Files is nil.
	Files fs.FS
	Text  []byte
}

func (b Bundle) parts() (parts []bundle.Part) {
	for _, part := range b.Parts {
		parts = append(parts, bundle.Part(part))
	}
	return parts
}

// Settings reads the bundle's applier.yaml and none of its manifests.
func (b Bundle) Settings() (*Settings, error) {
	settings, err := b.settings()
	if err != nil {
		return nil, err
	}
	return &Settings{settings}, nil
}

// Set returns the set that a plan of the bundle would record into, and reads none of its manifests.
func (b Bundle) Set() (Set, error) {
	settings, err := b.settings()
	settings.Name, settings.RecordNamespace = cmp.Or(b.SetName, settings.Name), cmp.Or(settings.RecordNamespace, b.RecordNamespace)
	return setOf(settings), err
}

func (b Bundle) settings() (bundle.Settings, error) {
	if len(b.Parts) > 0 {
		return bundle.SettingsOf(b.parts())
	}
	return bundle.ReadSettings(b.Files)
}
