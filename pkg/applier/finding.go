package applier

import "github.com/eksapply/eksapply/pkg/object"

// finding is an object's entry in the making.
type finding struct {
	object.Entry
	// class is that of the failure, if the outcome is Failed.
	class object.Class
	// blocked means that it failed only because another object did.
	blocked bool
}

func (f *finding) fail(err error) {
	f.Outcome, f.Cause, f.class = object.Failed, err.Error(), object.ClassOf(err)
}

// err returns the failure, or nil.
func (f *finding) err() error {
	if f.Outcome != object.Failed {
		return nil
	}
	return f.Err(f.class)
}

func (f *finding) isBlocked() bool { return f.blocked }

type fallible interface {
	err() error
	isBlocked() bool
}

// failuresOf lists the causes first and then what they held back, since a long list is cut short.
func failuresOf[F fallible](findings []F) []error {
	var causes, blocked []error
	for _, f := range findings {
		if err := f.err(); err != nil && f.isBlocked() {
			blocked = append(blocked, err)
		} else if err != nil {
			causes = append(causes, err)
		}
	}
	return append(causes, blocked...)
}
