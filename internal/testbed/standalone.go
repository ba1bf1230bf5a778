package testbed

import "log"

// Standalone is the T of code outside a test. It may exit at any point, because the
// test bed's processes and folders go when this process does.
type Standalone struct{}

func (Standalone) Helper()                           {}
func (Standalone) Cleanup(func())                    {}
func (Standalone) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }

// ExitOn ends a Standalone program if there is an error.
func ExitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
