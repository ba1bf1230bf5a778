// Command eksapply-helm runs Helm's SDK for eksapply, which starts it. It is not for use by hand.
package main

import (
	"fmt"
	"os"
	"os/signal"

	"golang.org/x/term"

	"github.com/eksapply/eksapply/pkg/helmworker"
)

func main() {
	if len(os.Args) > 1 || term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintln(os.Stderr, "eksapply-helm is started by eksapply, for a HelmRelease: put it beside eksapply, or on PATH")
		os.Exit(2)
	}
	signal.Ignore(os.Interrupt) // Ctrl-C reaches both processes, and eksapply ends this one
	if err := helmworker.Work(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
