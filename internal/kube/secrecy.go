package kube

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// masks has one for each plan that the client has worked on.
type masks struct {
	sync.RWMutex
	all []func(string) string
}

// Hide makes all later errors, warnings and waits pass through mask.
func (c *Client) Hide(mask func(string) string) {
	c.masks.Lock()
	defer c.masks.Unlock()
	c.masks.all = append(c.masks.all, mask)
}

// Mask hides secrets in the cluster's words. It must see them before they are cut or folded.
func (c *Client) Mask(text string) string {
	c.masks.RLock()
	defer c.masks.RUnlock()
	for _, mask := range c.masks.all {
		text = mask(text)
	}
	return text
}

func (a Address) sensitive() bool { return a.Sensitive || a.Kind.GroupKind() == kinds.Secret }

// harmlessPhrases tell a user what is wrong with a Secret, and repeat nothing of it.
var harmlessPhrases = []string{
	"field is immutable", "field not declared in schema", "exceeded quota", "being terminated", "not found",
	"Required value", "expected numeric", "expected boolean", "expected string", "denied the request", "denied request", "failed calling webhook",
}

// withheld words a refusal without the server's message, which may repeat a whole Secret.
func withheld(fault *Error, status metav1.Status, mask func(string) string) string {
	message := fmt.Sprintf("the API server answered %d %s", fault.Code, http.StatusText(fault.Code))
	var paths []string
	for _, field := range fault.Fields {
		paths = append(paths, mask(WithoutOddKey(field)))
	}
	if len(paths) > 0 {
		message += " at " + strings.Join(slices.Compact(paths), ", ")
	}
	if i := slices.IndexFunc(harmlessPhrases, func(phrase string) bool { return strings.Contains(status.Message, phrase) }); i >= 0 {
		message += ": " + harmlessPhrases[i]
	}
	return message + " (its own words are withheld, since they may repeat a secret)"
}

// plainPath is the start of a path that has only names, indexes and the keys of list items, such as [name="app"].
var plainPath = regexp.MustCompile(`^(?:[\w./-]+|\[[\w./-]*\]|\[(?:\w+=(?:"[\w./-]*"|\d+),?)+\])*`)

// WithoutOddKey ends a path at a key that is no name: YAML reads {password:VALUE}, without the space, as one key.
func WithoutOddKey(path string) string {
	plain := plainPath.FindString(path)
	switch {
	case plain == path:
		return path
	case path[len(plain)] == '[':
		return plain + "[***]"
	default:
		return plain[:strings.LastIndexAny(plain, ".]")+1] + "***"
	}
}
