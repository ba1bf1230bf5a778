package mask

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode"
)

// A chart can do anything to a secret, so no search for its text is enough. This file finds what depends on one by a
// second rendering, with a decoy in its place.

// Fingerprints stand for the keys and values that depend on a secret. They are sorted, and nil if that is not known.
type Fingerprints []string

// Everything is for objects in which a secret may be anywhere.
var Everything = Fingerprints{"*"}

// IsEverything reports that all text counts.
func (f Fingerprints) IsEverything() bool { return slices.Contains(f[:min(len(f), 1)], "*") }

func fingerprint(scalar any) string {
	sum := sha256.Sum256(fmt.Append(nil, scalar))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// With adds keys or values.
func (f Fingerprints) With(scalars ...any) Fingerprints {
	var more Fingerprints
	for _, scalar := range scalars {
		more = append(more, fingerprint(scalar))
	}
	return f.And(more)
}

// And returns those of both, and is never nil.
func (f Fingerprints) And(other Fingerprints) Fingerprints {
	both := append(append(Fingerprints{}, f...), other...)
	slices.Sort(both)
	return slices.Compact(both)
}

// Has reports whether one key or value depends on a secret.
func (f Fingerprints) Has(scalar any) bool {
	if _, isText := scalar.(string); f.IsEverything() && isText {
		return true
	}
	_, found := slices.BinarySearch(f, fingerprint(scalar))
	return found
}

// In reports whether anything in a JSON value depends on a secret.
func (f Fingerprints) In(node any) (found bool) {
	if len(f) > 0 {
		EachScalar(node, func(scalar any) { found = found || f.Has(scalar) })
	}
	return found
}

// Differing returns the keys and values of objects that their decoys lack in the same field. Names and order do not count, since those may differ too.
func Differing(objects, decoys []map[string]any) Fingerprints {
	type place struct{ path, scalar string }
	plain := map[place]bool{}
	for _, decoy := range decoys {
		eachScalar(decoy, fmt.Sprint(decoy["kind"]), func(path string, scalar any) { plain[place{path, fingerprint(scalar)}] = true })
	}
	var found []any
	for _, obj := range objects {
		eachScalar(obj, fmt.Sprint(obj["kind"]), func(path string, scalar any) {
			if !plain[place{path, fingerprint(scalar)}] && scalar != "" {
				found = append(found, scalar)
			}
		})
	}
	return Fingerprints{}.With(found...)
}

// EachScalar visits the keys and values of a JSON value.
func EachScalar(node any, visit func(scalar any)) {
	eachScalar(node, "", func(_ string, scalar any) { visit(scalar) })
}

func eachScalar(node any, path string, visit func(path string, scalar any)) {
	switch node := node.(type) {
	case nil:
	case map[string]any:
		for key, value := range node {
			visit(path+"{}", key)
			eachScalar(value, path+"."+key, visit)
		}
	case []any:
		for _, item := range node {
			eachScalar(item, path, visit)
		}
	default:
		visit(path, node)
	}
}

// Decoy returns a random text of a secret's shape, which a schema or a template takes as it does the secret. No letter or digit stays.
func Decoy(secret string) string {
	decoy := strings.Map(func(c rune) rune {
		for _, class := range []string{"0123456789", "abcdef", "ghijklmnopqrstuvwxyz", "ABCDEF", "GHIJKLMNOPQRSTUVWXYZ"} {
			if at := strings.IndexRune(class, c); at >= 0 {
				return rune(class[(at+1+rand.IntN(len(class)-1))%len(class)])
			}
		}
		if c > unicode.MaxASCII {
			return 'x'
		}
		return c
	}, secret)
	if decoy == secret && secret != "" {
		return decoy + "x"
	}
	return decoy
}

// Shared returns a message with *** for each word that the same message about decoys lacks.
func Shared(message, aboutDecoys string) string {
	words, plain := strings.Fields(message), strings.Fields(aboutDecoys)
	for i, word := range words {
		if !slices.Contains(plain, word) {
			words[i] = "***"
		}
	}
	return strings.Join(words, " ")
}
