package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

const noticesHeading = `eksapply's programs link the Go modules below, unmodified. Each is followed by its own notices.
The source of each is what "go mod download MODULE@VERSION" fetches, and Go's is at https://go.dev/dl.
`

var (
	licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying)([-_.].*)?$`)
	noticeName  = regexp.MustCompile(`(?i)^(notice|patents)(\.txt|\.md)?$`)
)

// linked is a package, as `go list` tells of it.
type linked struct {
	Dir, Root string
	Standard  bool
	Module    struct {
		Path, Version, Dir string
		Main               bool
	}
}

// notices returns the licences and notices of all that the programs link.
func (t target) notices(programs ...string) (file, error) {
	listing, err := t.goCommand("list", append([]string{"-deps", "-json=Dir,Root,Standard,Module"}, programs...)...).Output()
	if err != nil {
		return file{}, fmt.Errorf("listing what %s/%s links: %w", t.os, t.arch, err)
	}
	// A package that was copied into a module may have a licence of its own, in its folder or one above.
	roots, folders := map[string]string{}, map[string][]string{}
	for packages := json.NewDecoder(bytes.NewReader(listing)); packages.More(); {
		var p linked
		if err := packages.Decode(&p); err != nil {
			return file{}, err
		}
		name, root := p.Module.Path+"@"+p.Module.Version, p.Module.Dir
		if p.Standard {
			name, root = "Go", p.Root
		}
		for folder := p.Dir; !p.Module.Main && len(folder) >= len(root) && root != ""; folder = filepath.Dir(folder) {
			roots[name], folders[name] = root, append(folders[name], folder)
		}
	}
	text := bytes.NewBufferString(noticesHeading)
	for _, name := range slices.Sorted(maps.Keys(roots)) {
		if err := addNotices(text, name, roots[name], slices.Compact(slices.Sorted(slices.Values(folders[name])))); err != nil {
			return file{}, err
		}
	}
	return file{"eksapply-NOTICES.txt", 0o644, text.Bytes()}, nil
}

func addNotices(text *bytes.Buffer, module, root string, folders []string) error {
	isLicensed := false
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			name, isLicence := filepath.Join(folder, entry.Name()), licenceName.MatchString(entry.Name())
			if entry.IsDir() || filepath.Ext(name) == ".go" || !isLicence && !noticeName.MatchString(entry.Name()) {
				continue
			}
			content, err := os.ReadFile(name)
			if err != nil {
				return err
			}
			fmt.Fprintf(text, "\n==== %s%s\n\n%s", module, filepath.ToSlash(name[len(root):]), content)
			isLicensed = isLicensed || isLicence && folder == root
		}
	}
	if !isLicensed {
		return fmt.Errorf("%s has no licence file in %s, and so may not be shipped: use a version that has one", module, root)
	}
	return nil
}
