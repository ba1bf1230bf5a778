// Package mask hides secret values in what a cluster says. Servers quote,
// encode and shorten what they repeat, so it also finds other spellings, and pieces.
package mask

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Shortest is the length of the shortest value that is hidden. Hiding a
// shorter one would garble messages, and so give it away.
const Shortest = 4

// Secret is a value to hide.
type Secret struct {
	Value string
	// Piece is the length from which a part of the value is hidden too. It is at least Shortest.
	Piece int
}

// Masker hides a fixed set of secrets. It is safe for concurrent use.
type Masker struct {
	// anchors are sorted by key, so the time that a message takes hardly depends on the secrets' size.
	anchors []anchor
}

// anchor is a place in a spelling, with the text around it. They lie so close that every piece has one.
type anchor struct {
	around string
	// at is the place in around, and 0 only at the spelling's start.
	at int32
	// enough is the length of a piece, or of the whole spelling if that is less.
	enough int32
}

func (a anchor) key() string { return a.around[a.at:][:Shortest] }

// New returns a masker of these secrets.
func New(secrets []Secret) *Masker {
	var anchors []anchor
	for _, secret := range secrets {
		for _, spelling := range spellings(secret.Value) {
			for at := 0; at+Shortest <= len(spelling); at += secret.Piece - Shortest + 1 {
				from, to := max(0, at-secret.Piece), min(len(spelling), at+2*secret.Piece)
				anchors = append(anchors, anchor{spelling[from:to], int32(at - from), int32(min(secret.Piece, len(spelling)))})
			}
		}
	}
	slices.SortFunc(anchors, func(a, b anchor) int {
		return cmp.Or(strings.Compare(a.key(), b.key()), strings.Compare(a.around, b.around), cmp.Compare(a.at, b.at))
	})
	return &Masker{slices.Compact(anchors)}
}

// Mask returns text with *** for each stretch that repeats a secret.
func (m *Masker) Mask(text string) string {
	if len(m.anchors) == 0 {
		return text
	}
	hidden := make([]bool, len(text))
	for at := 0; at+Shortest <= len(text); at++ {
		key := text[at:][:Shortest]
		i, _ := slices.BinarySearchFunc(m.anchors, key, func(a anchor, key string) int { return strings.Compare(a.key(), key) })
		for ; i < len(m.anchors) && m.anchors[i].key() == key; i++ {
			for from, to := m.anchors[i].match(text, at); from < to; from++ {
				hidden[from] = true
			}
		}
	}
	var masked strings.Builder
	for at, hiding := 0, false; at < len(text); {
		_, size := utf8.DecodeRuneInString(text[at:])
		hide := slices.Contains(hidden[at:at+size], true)
		if !hide {
			masked.WriteString(text[at : at+size])
		} else if !hiding {
			masked.WriteString("***")
		}
		at, hiding = at+size, hide
	}
	return masked.String()
}

// match lays the anchor on a place in text, and returns the stretch to hide, which may be empty.
func (a anchor) match(text string, at int) (from, to int) {
	start := at - int(a.at) // of around, in text
	from, to = at, at
	for from > max(0, start) && text[from-1] == a.around[from-1-start] {
		from--
	}
	for to < min(len(text), start+len(a.around)) && text[to] == a.around[to-start] {
		to++
	}
	// Two dots are enough, since the secret may have had the third.
	cutShort := a.at == 0 && (strings.HasPrefix(text[to:], "..") || strings.HasPrefix(text[to:], "…"))
	if to-from < int(a.enough) && !cutShort {
		return at, at
	}
	return from, to
}
