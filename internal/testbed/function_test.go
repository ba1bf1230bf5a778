package testbed

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestFunction(t *testing.T) {
	t.Parallel()
	binary, err := build(filepath.Join(t.TempDir(), "echo"), "./testdata/echo")
	check(t, err, "building")
	start := func(env ...string) *Function {
		f, err := StartFunction(t.Context(), binary, env)
		check(t, err, "starting")
		t.Cleanup(f.Stop)
		return f
	}
	wantFailure := func(f *Function, event, errorType string) {
		_, err := f.Invoke(t.Context(), event)
		if failure, ok := errors.AsType[*FunctionError](err); !ok || failure.Type != errorType {
			t.Errorf("%s: got %v, want %s", event, err, errorType)
		}
	}
	wantFailure(start(), "exit", "Runtime.ExitError")
	wantFailure(start("AWS_LAMBDA_FUNCTION_TIMEOUT=1"), "hang", "Sandbox.Timedout")

	f := start()
	wantFailure(f, "fail", "Asked")
	payload, err := f.Invoke(t.Context(), "answer")
	check(t, err, "invoking")
	if logs := f.Logs(); !strings.Contains(logs, "asked to answer") {
		t.Errorf("the logs lack the function's line:\n%s", logs)
	}
	pid, err := strconv.Atoi(string(payload))
	check(t, err, "reading the result")
	f.Stop()
	Eventually(t, "the function to end", func() bool { return syscall.Kill(pid, 0) != nil })
}
