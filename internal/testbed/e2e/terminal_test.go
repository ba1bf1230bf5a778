package e2e_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// inTerminal runs a command on a terminal where an answer has been typed ahead, and returns what that shows.
func (s shell) inTerminal(exitCode int, line, answer string) string {
	s.Helper()
	command := s.command(line)
	command.Stdin = nil
	terminal, err := pty.Start(command)
	must(s.T, err)
	defer terminal.Close()
	_, err = terminal.WriteString(answer + "\n")
	must(s.T, err)
	shown, _ := io.ReadAll(terminal) // it ends in an error when the command does
	if err := command.Wait(); command.ProcessState.ExitCode() != exitCode {
		s.Fatalf("eksapply %s: want exit code %d, got %v\n%s", line, exitCode, err, shown)
	}
	return string(shown)
}

func TestApplyAsksBeforeItPrunesMoreThanTenObjects(t *testing.T) {
	t.Parallel()
	numbered := func(count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}\n", i)
		}
		return text.String()
	}
	const apply = "apply -n NS --name NS -f "
	for name, c := range map[string]struct {
		line, answer string
		inPipe, asks bool
		exitCode     int
	}{
		"yes":              {line: "one.yaml", answer: "y", asks: true},
		"no answer":        {line: "one.yaml", asks: true, exitCode: 1},
		"ten":              {line: "two.yaml"},
		"told not to":      {line: "one.yaml --yes"},
		"within a limit":   {line: "one.yaml --max-prune 11"},
		"beyond the limit": {line: "one.yaml --max-prune 10", exitCode: 1},
		"in a pipe":        {line: "one.yaml", inPipe: true, exitCode: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, map[string]string{"twelve.yaml": numbered(12), "two.yaml": numbered(2), "one.yaml": numbered(1)})
			s.run(0, apply+"twelve.yaml")
			if c.inPipe {
				s.run(c.exitCode, apply+c.line)
			} else if shown := s.inTerminal(c.exitCode, apply+c.line, c.answer); strings.Contains(shown, "prune these 11 objects in the context ") != c.asks {
				t.Errorf("it shows:\n%s", shown)
			}
			if exists := s.exists("c11"); exists != (c.exitCode != 0) {
				t.Errorf("the last object exists: %t", exists)
			}
		})
	}
}
