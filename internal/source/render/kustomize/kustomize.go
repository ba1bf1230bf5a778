// Package kustomize builds a kustomization with Kustomize's own library.
//
// The library fetches URLs, runs git, keeps global state, exits on some input,
// and can be made to double an object until memory runs out. None of that can
// be stopped inside a process. So the running program starts a copy of itself,
// which gets the files on a pipe and nothing else.
package kustomize

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/eksapply/eksapply/internal/source/render"
)

const (
	maxTime        = 2 * time.Minute
	maxMemory      = 1 << 30
	maxOutputBytes = 32 << 20
)

// Job is all that a build can see. Its paths start at the bundle's root.
type Job struct {
	// Kustomization is the file to build, and one of Files.
	Kustomization string
	Files         map[string][]byte
	// Secrets maps the words that stand in for secret values in Files to those values.
	Secrets map[string]string
	// StandInPrefix starts each such word.
	StandInPrefix string
}

// Result is what `kubectl kustomize` prints, but in written order unless the kustomization has sortOptions.
type Result struct {
	Objects []Object
	// Encoded holds the texts with stand-ins of which a generator made base64. Each has a further stand-in, for what Encode makes of it.
	Encoded map[string]string
}

// Object is one built manifest.
type Object struct {
	JSON string
	// File holds its resource or its generator. It is "" if a patch has replaced all its annotations.
	File string
}

// Error is why a kustomization cannot be built.
type Error struct {
	// Folder has the kustomization at fault, or is "" if the library names none.
	Folder string
	Cause  string
}

func (e *Error) Error() string { return e.Cause }

type request struct {
	Job
	MemoryLimit int64
}

type answer struct {
	Result
	Failure *Error
}

// Build returns an *Error for a fault of the input, which includes taking too much time or memory.
func Build(job Job) (Result, error) {
	// The function's own limit is three quarters of what it has, so this is half.
	return buildWithin(job, maxTime, min(maxMemory, debug.SetMemoryLimit(-1)/3*2))
}

func buildWithin(job Job, timeout time.Duration, memory int64) (Result, error) {
	program, err := os.Executable()
	if err != nil {
		return Result{}, fmt.Errorf("cannot start Kustomize: %w", err)
	}
	input, _ := json.Marshal(request{job, memory}) // text and bytes always encode
	var output []byte
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, render.ErrOutOfTime)
	defer cancel()
	// Without PATH the library finds no git.
	err = render.Run(ctx, program, []string{childVariable + "=1"}, func(toChild io.WriteCloser, fromChild io.Reader) {
		go func() { _, _ = toChild.Write(input) }() // the pipe stays open: the child lives no longer than it
		output, _ = io.ReadAll(fromChild)           // a part of an answer does not parse
	})

	var got answer
	switch crash, crashed := errors.AsType[*render.Crash](err); {
	case errors.Is(err, render.ErrOutOfTime):
		return Result{}, &Error{Cause: fmt.Sprintf("the build takes longer than the limit of %.0f seconds: split it", timeout.Seconds())}
	case errors.Is(err, render.ErrOutOfMemory):
		return Result{}, &Error{Cause: fmt.Sprintf("the build needs more than the limit of %d MiB of memory: split it or, in Lambda, raise MemorySize", memory>>20)}
	case crashed:
		return Result{}, &Error{Cause: "Kustomize gave up: " + cmp.Or(lastLine(crash.Tail), err.Error())}
	case err != nil:
		return Result{}, fmt.Errorf("cannot start Kustomize: %w", err)
	}
	if err := json.Unmarshal(output, &got); err != nil {
		return Result{}, fmt.Errorf("cannot read Kustomize's answer: %w", err)
	}
	if got.Failure != nil {
		return Result{}, got.Failure
	}
	return got.Result, nil
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
}
