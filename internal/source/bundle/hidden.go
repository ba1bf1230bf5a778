package bundle

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/mask"
)

// This file chooses the values that messages may not show.

const (
	replacementPiece = 12
	// A Secret also holds settings and whole files, which share more with an innocent message.
	dataPiece = 20
	// A masker takes thirty times the memory of text, and a hundred times that of binary data.
	maxMaskedDataBytes = 128 << 10
)

// ordinary is a value such as "5432", "admin" or "postgres", which a message has for reasons of its own.
var ordinary = regexp.MustCompile(`^(.{0,5}|[a-z]{0,8})$`)

// hiddenReplacements adds each line of a value, since a message may indent them, or stop after the first.
func hiddenReplacements(values map[string]string) (hidden []mask.Secret) {
	for _, value := range values {
		hidden = append(hidden, mask.Secret{Value: value, Piece: replacementPiece})
		for line := range strings.Lines(value) {
			line = strings.TrimSpace(line)
			if line != value && !ordinary.MatchString(line) {
				hidden = append(hidden, mask.Secret{Value: line, Piece: replacementPiece})
			}
		}
	}
	return hidden
}

// hiddenPasswords returns those of the releases, which may be typed into a manifest.
func hiddenPasswords(objects []*Object) (hidden []mask.Secret) {
	for _, o := range objects {
		if o.Release == nil {
			continue
		}
		if username, password := o.Release.credentials(); username+password != "" { // a token may stand alone
			hidden = append(hidden, mask.Secret{Value: cmp.Or(password, username), Piece: replacementPiece},
				mask.Secret{Value: base64.StdEncoding.EncodeToString([]byte(username + ":" + password)), Piece: dataPiece})
		}
	}
	return hidden
}

// hiddenData returns the values of the Secrets, shortest first, as far as they fit.
func hiddenData(objects []*Object) (hidden []mask.Secret) {
	var (
		values []string
		total  int
	)
	public := map[string]bool{} // every report shows these
	for _, o := range objects {
		public[o.Name], public[o.Namespace] = true, true
		var secret struct{ Data map[string][]byte }
		if o.GroupKind() == kinds.Secret && json.Unmarshal(o.JSON, &secret) == nil {
			for _, value := range secret.Data {
				values, total = append(values, string(value)), total+len(value)
			}
		}
		if total > maxMaskedDataBytes { // or all the Secrets would be held twice
			values, total = shortestThatFit(values), 0
		}
	}
	for _, value := range shortestThatFit(values) {
		if word := strings.TrimSpace(value); !public[word] && !ordinary.MatchString(word) {
			hidden = append(hidden, mask.Secret{Value: value, Piece: dataPiece})
		}
	}
	return hidden
}

func shortestThatFit(values []string) []string {
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) })
	room := maxMaskedDataBytes
	return slices.DeleteFunc(slices.Compact(values), func(value string) bool {
		room -= len(value)
		return room < 0
	})
}
