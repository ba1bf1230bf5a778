package object

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Class tells a caller what to do about an error. It is a failed task's errorType.
type Class string

// The classes of error.
const (
	// InvalidInput is a fault in the request or the bundle: retrying cannot help.
	InvalidInput Class = "InvalidInput"
	// ApplyFailed is a change that the cluster refused.
	ApplyFailed Class = "ApplyFailed"
	// NotReady is an object that is missing, unhealthy or not gone yet.
	NotReady Class = "NotReady"
	// Unavailable is a service that did not answer in time.
	Unavailable Class = "Unavailable"
	// Unfinished is a state machine's step whose time ran out, and that a retry goes on with. No other caller gets it.
	Unfinished Class = "Unfinished"
)

// Errorf formats an error of this class, as fmt.Errorf does.
func (c Class) Errorf(format string, args ...any) error {
	return &classedError{class: c, error: fmt.Errorf(format, args...)}
}

// ClassOf returns the class of err. An error that has none is ApplyFailed.
func ClassOf(err error) Class {
	if classed, ok := errors.AsType[*classedError](err); ok {
		return classed.class
	}
	return ApplyFailed
}

type classedError struct {
	error
	class Class
}

func (e *classedError) Unwrap() error { return e.error }

// UnreadSecrets is the error of a reader that was refused some secrets, or got no answer. It says why, by key, and comes with the other values.
type UnreadSecrets map[string]error

func (u UnreadSecrets) Error() string { return u.Unwrap().Error() }

// Unwrap returns the error of the first key.
func (u UnreadSecrets) Unwrap() error { return u[slices.Min(slices.Collect(maps.Keys(u)))] }

const (
	maxListed = 20
	// Twenty causes of this length fit the 32,768 characters that Step Functions keeps.
	maxCauseRunes = 900
)

// Join reports several failures as one, a line each. It lists twenty and
// counts the rest, and returns nil for none.
//
// Failures of different classes make ApplyFailed: some may pass on a retry.
func Join(failures ...error) error {
	var lines []string
	var class Class
	count := 0
	for _, failure := range failures {
		if failure == nil {
			continue
		}
		count++
		if count == 1 {
			class = ClassOf(failure)
		} else if ClassOf(failure) != class {
			class = ApplyFailed
		}
		if count <= maxListed {
			lines = append(lines, failure.Error())
		}
	}
	if count == 0 {
		return nil
	}
	if count > maxListed {
		lines = append(lines, fmt.Sprintf("and %d more", count-maxListed))
	}
	return class.Errorf("%s", strings.Join(lines, "\n"))
}

// Err returns the entry's cause as an error of the given class. The cause
// comes first, since some callers show only the start of a message.
func (e Entry) Err(class Class) error {
	cause := e.Cause
	if runes := []rune(cause); len(runes) > maxCauseRunes {
		cause = string(runes[:maxCauseRunes]) + "…"
	}
	var where []string
	if e.Kind != "" {
		where = append(where, strings.TrimSpace(e.String()))
	}
	if e.File != "" {
		where = append(where, e.Location())
	}
	return class.Errorf("%s [%s]", cause, strings.Join(where, ", "))
}

// FirstFew lists names in a message: ten, and the count of the rest.
func FirstFew(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
