package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

// BuildFunction builds the Lambda function into dir as it is built for release, and returns its path.
func BuildFunction(dir string) (string, error) {
	return build(filepath.Join(dir, "bootstrap"), "github.com/eksapply/eksapply/lambda/bootstrap")
}

// BuildTool builds the terminal tool into dir, and returns its path.
func BuildTool(dir string) (string, error) {
	return build(filepath.Join(dir, "eksapply"), "github.com/eksapply/eksapply/cmd/eksapply")
}

func build(path, pkg string) (string, error) {
	// With the flags of a package, the two share what Go has compiled. `go build` would link anew for
	// each path, which takes seconds; `go run` caches the program, and hands it to cp.
	cmd := exec.Command("go", "run", "-trimpath", "-buildvcs=false", "-tags=lambda.norpc", "-ldflags=-s -w", "-exec=cp -f", pkg, path)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return path, nil
}

// A Function is a program under AWS's Lambda runtime emulator.
type Function struct {
	// URL takes an event by POST.
	URL string

	emulator *process
	remove   func()
	stop     sync.Once
	invoking sync.Mutex // the emulator crashes on a second invocation at once
}

// A FunctionError is a failed invocation: a returned error, a crash or a timeout.
type FunctionError struct {
	Type    string `json:"errorType"`
	Message string `json:"errorMessage"`
}

func (e *FunctionError) Error() string { return e.Type + ": " + e.Message }

// StartFunction starts the emulator, which starts binary at the first invocation, with env and nothing
// of this process's environment. AWS_LAMBDA_FUNCTION_TIMEOUT sets the timeout in seconds (300). The
// context bounds only the start.
func StartFunction(ctx context.Context, binary string, env []string) (*Function, error) {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	dir, remove, err := TempDir()
	if err != nil {
		return nil, err
	}
	// SIGTERM, unlike SIGKILL, lets the emulator end the function too. Without both addresses it
	// would listen on every interface.
	env = append([]string{"AWS_EC2_METADATA_DISABLED=true"}, env...)
	emulator, err := startProcess(dir, "aws-lambda-rie", syscall.SIGTERM, env, "--log-level=error",
		"--runtime-interface-emulator-address="+addresses[0], "--runtime-api-address="+addresses[1], binary)
	if err != nil {
		remove()
		return nil, err
	}
	f := &Function{URL: "http://" + addresses[0] + "/2015-03-31/functions/function/invocations", emulator: emulator, remove: remove}
	if err := emulator.await(ctx, accepting(addresses[0])); err != nil {
		f.Stop()
		return nil, err
	}
	return f, nil
}

// Invoke sends an event, encoded as JSON unless it is a []byte, and returns the function's result.
func (f *Function) Invoke(ctx context.Context, event any) (payload []byte, err error) {
	body, ok := event.([]byte)
	if !ok {
		if body, err = json.Marshal(event); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Close = true

	f.invoking.Lock()
	defer f.invoking.Unlock()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if payload, err = io.ReadAll(response.Body); err != nil {
		return nil, err
	}

	// The emulator marks no failure in its headers, so the body has to tell.
	var failure FunctionError
	switch {
	case bytes.HasPrefix(payload, []byte("Task timed out")):
		return nil, &FunctionError{Type: "Sandbox.Timedout", Message: string(payload)}
	case json.Unmarshal(payload, &failure) == nil && failure.Type != "":
		return nil, &failure
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the emulator answered %s: %s", response.Status, payload)
	}
	return payload, nil
}

// Logs returns what the function and the emulator have printed. Stop discards it.
func (f *Function) Logs() string { return f.emulator.log() }

// EmulatorPID is the process id of the emulator, whose only child is the function.
func (f *Function) EmulatorPID() int { return f.emulator.cmd.Process.Pid }

// Stop ends the emulator and the function.
func (f *Function) Stop() {
	f.stop.Do(func() {
		f.emulator.stop()
		f.remove()
	})
}
