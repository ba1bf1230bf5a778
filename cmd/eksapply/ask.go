package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

func isTerminal(stream *os.File) bool { return term.IsTerminal(int(stream.Fd())) }

func styleFor(stream *os.File) words.Style {
	return words.Style(isTerminal(stream) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && takesEscapes(stream))
}

// agrees lists the objects that are about to be deleted, and asks a question about them.
func agrees(ctx context.Context, candidates []object.Entry, question string) bool {
	for _, entry := range candidates {
		fmt.Fprintln(os.Stderr, " ", words.Printable(entry.Title()))
	}
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of input is a no
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
