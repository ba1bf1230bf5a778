// Package unknown lets a plan be made and compared before CloudFormation has given it all its values. Such a plan must never be applied.
package unknown

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/pkg/object"
)

// Values names, by their stand-ins, the values that only CloudFormation knows.
type Values map[string]string

// A stand-in is a plain word, short enough for a name or label, and valid as base64.
// One that starts with "changed" is in an expression that the deployed template lacks, and so is never assumed.
var (
	standIn = regexp.MustCompile(`(?:unknown|changed)[0-9a-f]{9}`)
	changed = regexp.MustCompile(`changed[0-9a-f]{9}`)
)

// StandIn returns the word that takes a value's place. The same key gets the same word.
func (v Values) StandIn(key, name string) string {
	word := fmt.Sprintf("unknown%x", sha256.Sum256([]byte(key)))[:16]
	v[word] = name
	return word
}

// In reports a text that has a stand-in.
func In(text string) bool { return standIn.MatchString(text) }

func isAssumable(text string) bool { return In(text) && !changed.MatchString(text) }

var expression = regexp.MustCompile(`\\.|[^\s"'\\]+`)

// Since marks the stand-ins of a property's text that are in other expressions than before.
func (v Values) Since(text, before string) string {
	earlier := sets.New(expression.FindAllString(before, -1)...)
	return expression.ReplaceAllStringFunc(text, func(found string) string {
		if earlier.Has(found) {
			return found
		}
		return standIn.ReplaceAllStringFunc(found, func(word string) string {
			other := "changed" + strings.TrimPrefix(word, "unknown")
			v[other] = v[word]
			return other
		})
	})
}

// Words returns a text's stand-ins.
func Words(text string) []string { return standIn.FindAllString(text, -1) }

// IsWhole reports a text that is nothing but a stand-in.
func IsWhole(text string) bool { return text != "" && standIn.FindString(text) == text }

// Replace puts one text in the place of every stand-in.
func Replace(text, with string) string { return standIn.ReplaceAllLiteralString(text, with) }

// Show words a text's stand-ins for a person.
func (v Values) Show(text string) string {
	return standIn.ReplaceAllStringFunc(text, func(word string) string {
		if name, isOurs := v[word]; isOurs {
			return "(unknown: " + name + ")"
		}
		return word
	})
}

// Names returns those of the values in a text.
func (v Values) Names(text string) (names []string) {
	for _, word := range standIn.FindAllString(text, -1) {
		names = append(names, v[word])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var stringOrStandIn = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|` + standIn.String())

// QuoteIn makes JSON of a text in which CloudFormation is to put a bare number or list.
func QuoteIn(json string) string {
	return stringOrStandIn.ReplaceAllStringFunc(json, func(found string) string {
		if strings.HasPrefix(found, `"`) {
			return found
		}
		return `"` + found + `"`
	})
}

// Matches reports whether a text may come to another, once its stand-ins have values.
// In a list with commas, a value is one item.
func Matches(text, other string) bool {
	if strings.Contains(text, ",") {
		return matches(text, other, "[^,]*")
	}
	return matches(text, other, ".*")
}

func matches(text, other, value string) bool {
	parts := standIn.Split(text, -1)
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(strings.ToValidUTF8(part, ""))
	}
	return regexp.MustCompile("^" + strings.Join(parts, value) + "$").MatchString(other)
}

// MayBe reports whether an object with an unknown name or namespace may be another.
func MayBe(id, other object.ID) bool {
	return id.Group == other.Group && id.Kind == other.Kind && Matches(id.Namespace+" "+id.Name, other.Namespace+" "+other.Name)
}

// Among returns the one object that may be meant by an unknown name or namespace, or else the reference as it is.
func Among(ref object.Ref, others []object.Ref) object.Ref {
	others = slices.DeleteFunc(slices.Clone(others), func(other object.Ref) bool {
		return !isAssumable(ref.Namespace+ref.Name) || !MayBe(ref.ID(), other.ID())
	})
	if len(others) == 1 {
		ref.Namespace, ref.Name = others[0].Namespace, others[0].Name
	}
	return ref
}
