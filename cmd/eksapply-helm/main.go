// Command eksapply-helm renders charts with Helm's SDK for eksapply, which starts it. It is not for use by hand.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"slices"

	"golang.org/x/term"

	"github.com/eksapply/eksapply/internal/source/render/helmworker"
	"github.com/eksapply/eksapply/internal/version"
)

func main() {
	if slices.Equal(os.Args[1:], []string{"--version"}) {
		fmt.Println("eksapply-helm version", version.String())
		return
	}
	if len(os.Args) > 1 || term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintln(os.Stderr, "eksapply-helm is started by eksapply, for a HelmRelease: put it beside eksapply, or on PATH")
		os.Exit(2)
	}
	// Ctrl-C reaches both processes, and eksapply ends this one. On Windows, signal.Ignore would let it kill.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	fmt.Fprintln(os.Stderr, helmworker.Work(os.Stdin, os.Stdout))
	os.Exit(1)
}
