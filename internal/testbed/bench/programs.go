package main

import (
	"bytes"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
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
		_, err = testbed.BuildHelmWorker(p.dir)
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

func (p *programs) write(file string, content []byte) {
	testbed.ExitOn(os.WriteFile(file, content, 0o644))
}

func program(name string) string {
	path, err := testbed.Program(name)
	testbed.ExitOn(err)
	return path
}

// command has none of this process's environment. Its program keeps its caches between runs, as it would at a desk.
func (p *programs) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(program(name), args...)
	cmd.Env = []string{"HOME=" + p.dir, "AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=none", "AWS_SECRET_ACCESS_KEY=none", "HELMFILE_UPGRADE_NOTICE_DISABLED=true"}
	return cmd
}

// execute runs a program to its end. A nil env is this process's own.
func execute(env []string, program string, args ...string) sample {
	cmd := exec.Command(program, args...)
	cmd.Env = env
	return run(cmd)
}

// run starts the commands at once, and waits for all.
func run(commands ...*exec.Cmd) (s sample) {
	var pids []int
	var running sync.WaitGroup
	start := time.Now()
	for _, cmd := range commands {
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		testbed.ExitOn(cmd.Start())
		pids = append(pids, cmd.Process.Pid)
		running.Go(func() {
			if err := cmd.Wait(); err != nil {
				log.Fatalf("%s%s: %v", &stderr, cmd, err)
			}
		})
	}
	peak := watchMemory(func() []int { return pids })
	running.Wait()
	s.elapsed, s.peakKiB = time.Since(start), peak()
	for _, cmd := range commands {
		s.own += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	return s
}
