package main

import (
	"bytes"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
)

// programs builds each contestant when it is first needed, which is in a round that is not timed.
type programs struct {
	dir   string
	built map[string]string
}

func (p *programs) function() string {
	if *prebuilt != "" {
		return *prebuilt
	}
	if p.built["function"] == "" {
		path, err := testbed.BuildFunction(p.dir)
		testbed.ExitOn(err)
		p.built["function"] = path
	}
	return p.built["function"]
}

// tool builds a program of infra/tools, which keeps its dependencies out of this module.
func (p *programs) tool(name string) string {
	if p.built[name] == "" {
		p.built[name] = filepath.Join(p.dir, name)
		execute(append(os.Environ(), "CGO_ENABLED=0"), "go", "build", "-C", "infra/tools", "-ldflags=-s -w", "-o", p.built[name], "./"+name)
	}
	return p.built[name]
}

func (p *programs) folder(name string) string {
	dir := filepath.Join(p.dir, "bundles", name)
	testbed.ExitOn(os.MkdirAll(dir, 0o755))
	return dir
}

// execute runs a program to its end. A nil env is this process's own.
func execute(env []string, program string, args ...string) sample {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = env, &stderr

	start := time.Now()
	testbed.ExitOn(cmd.Start())
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()

	// The peak is sampled, because the one that wait reports is never below that of this process.
	var peak int
	for tick := time.Tick(4 * time.Millisecond); ; {
		select {
		case <-tick:
			peak = max(peak, peakMemory(cmd.Process.Pid))
		case err := <-exited:
			if err != nil {
				log.Fatalf("%s%s: %v", &stderr, cmd, err)
			}
			return sample{elapsed: time.Since(start), peakKiB: peak, own: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
		}
	}
}
