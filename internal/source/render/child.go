// Package render runs a renderer, Kustomize or Helm, as a child process within limits.
// Its input can make it loop or eat memory, and only a process can be stopped.
package render

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
)

// The limits that end a child. ErrOutOfTime is for its context to have as a cause.
var (
	ErrOutOfTime   = errors.New("the renderer ran out of time")
	ErrOutOfMemory = errors.New("the renderer ran out of memory")
)

// Crash is the end of a child that failed within its limits, or whose caller's context ended.
type Crash struct {
	Ending error
	// Head and Tail are the two ends of its standard error. They overlap if that is short.
	Head, Tail string
}

func (c *Crash) Error() string { return c.Ending.Error() }

// Run starts a program that calls Watch and ends with its standard input, lets talk use its pipes, and waits for its end.
// env is all of its environment, so that it has no credentials. An error that is neither a limit nor a *Crash means that it could not be started.
func Run(ctx context.Context, path string, env []string, talk func(input io.WriteCloser, output io.Reader)) error {
	var complaints streamEnds
	process := exec.CommandContext(ctx, path)
	process.Env, process.Stderr = append([]string{"GOTRACEBACK=none"}, env...), &complaints
	input, inputErr := process.StdinPipe()
	output, outputErr := process.StdoutPipe()
	if err := cmp.Or(inputErr, outputErr, process.Start()); err != nil {
		return err
	}
	talk(input, output)
	switch ending := process.Wait(); {
	case ending == nil:
		return nil
	case process.ProcessState.ExitCode() == exitOutOfMemory:
		return ErrOutOfMemory
	case errors.Is(context.Cause(ctx), ErrOutOfTime):
		return ErrOutOfTime
	default:
		return &Crash{Ending: ending, Head: string(complaints.head), Tail: string(complaints.tail)}
	}
}

type streamEnds struct{ head, tail []byte }

func (s *streamEnds) Write(data []byte) (int, error) {
	const kept = 4096
	s.head = append(s.head, data[:min(len(data), kept-len(s.head))]...)
	s.tail = append(s.tail, data...)
	s.tail = s.tail[max(0, len(s.tail)-kept):]
	return len(data), nil
}
