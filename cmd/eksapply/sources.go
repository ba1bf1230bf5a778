package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/cloud"
)

// openSources returns the bundle that the values of -f make. kustomize is that of -k.
func openSources(ctx context.Context, sources []string, kustomize string) (applier.Bundle, error) {
	var parts bundle.Parts
	for i, source := range sources {
		if slices.ContainsFunc(sources[:i], func(earlier string) bool { return filepath.Clean(earlier) == filepath.Clean(source) }) {
			return applier.Bundle{}, fmt.Errorf("-f: %s is given twice", nameOfSource(source))
		}
		part, err := openSource(ctx, source, kustomize)
		if err != nil {
			return applier.Bundle{}, fmt.Errorf("-f: %w", err)
		}
		part.Name = nameOfSource(source)
		parts = append(parts, part)
	}
	switch len(parts) {
	case 0:
		return applier.Bundle{}, errors.New("give the bundle with -f: a folder, a file, a URL, or - for standard input")
	case 1:
		return applier.Bundle{Files: parts[0].Files, Text: parts[0].Text, TextName: path.Base(parts[0].Name)}, nil
	default:
		return applier.Bundle{Files: parts}, nil
	}
}

func openSource(ctx context.Context, source, kustomize string) (bundle.Part, error) {
	if source == "-" {
		return readText(os.Stdin)
	}
	switch info, err := os.Stat(source); {
	case err != nil && isURL(source):
		return fetchSource(ctx, source, kustomize)
	case errors.Is(err, fs.ErrNotExist):
		return bundle.Part{}, fmt.Errorf("there is no file or folder %q", source)
	case err == nil && info.IsDir():
		return bundle.Part{Files: os.DirFS(source)}, nil
	}
	file, err := os.Open(source)
	if err != nil {
		return bundle.Part{}, err
	}
	defer file.Close()
	part, err := readText(file)
	if _, absent := os.Stat(filepath.Join(filepath.Dir(source), bundle.LockFile)); absent == nil && bundle.MayHoldRelease(string(part.Text)) {
		return part, fmt.Errorf("%s has a release, and alone would pass over the %s beside it: give its folder", source, bundle.LockFile)
	}
	return part, err
}

func readText(input io.Reader) (bundle.Part, error) {
	const pastTheLimit = 16<<20 + 1 // planning names the limit
	text, err := io.ReadAll(io.LimitReader(input, pastTheLimit))
	return bundle.Part{Text: text}, err
}

func isURL(source string) bool { return strings.Contains(source, "://") }

func fetchSource(ctx context.Context, address, kustomize string) (_ bundle.Part, err error) {
	account := &cloud.Account{} // HTTPS needs no AWS configuration, so a broken one must not stop it
	if strings.HasPrefix(address, "s3://") {
		if account, err = loadAccount(ctx); err != nil {
			return bundle.Part{}, err
		}
	}
	fetched, err := account.Fetch(ctx, address)
	return bundle.Part{Files: fetched.Files(kustomize), Text: fetched.Text}, err
}

// nameOfSource leaves out the parts of a URL that may grant access.
func nameOfSource(source string) string {
	switch {
	case source == "-":
		return "stdin"
	case !isURL(source):
		return filepath.ToSlash(filepath.Clean(source))
	}
	if parsed, err := url.Parse(source); err == nil && parsed.Scheme != "s3" {
		return parsed.Scheme + "://" + parsed.Host + parsed.Path
	}
	name, _, _ := strings.Cut(source, "?")
	return name
}
