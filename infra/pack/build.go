package main

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

// Programs are named after their folders. The function and the tool look for the worker beside themselves.
const (
	function = "./lambda/bootstrap"
	tool     = "./cmd/eksapply"
	worker   = "./cmd/eksapply-helm"
)

// versionVariable is what the linker sets in a release.
const versionVariable = "github.com/eksapply/eksapply/internal/version.released"

// A target is a system and a processor, as Go names them.
type target struct{ os, arch string }

// lambdaArchitectures are Lambda's names for Go's processors.
var lambdaArchitectures = map[string]string{"arm64": "arm64", "amd64": "x86_64"}

func parseTarget(text string) (target, error) {
	system, arch, _ := strings.Cut(text, "/")
	if lambdaArchitectures[arch] == "" || system != "linux" && system != "darwin" && system != "windows" {
		return target{}, fmt.Errorf("the target is %q: join linux, darwin or windows to amd64 or arm64, as in linux/arm64", text)
	}
	return target{system, arch}, nil
}

func lambdaTarget(arch string) (target, error) {
	for goName, lambdaName := range lambdaArchitectures {
		if arch == goName || arch == lambdaName {
			return target{"linux", goName}, nil
		}
	}
	return target{}, fmt.Errorf("the architecture is %q: Lambda runs arm64 or x86_64", arch)
}

func (t target) goCommand(verb string, arguments ...string) *exec.Cmd {
	// Without -buildvcs=false, a commit that changes no code would change the zip.
	command := exec.Command("go", append([]string{verb, "-buildvcs=false", "-tags=lambda.norpc"}, arguments...)...)
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+t.os, "GOARCH="+t.arch, "GOAMD64=v1", "GOARM64=v8.0")
	command.Stderr = os.Stderr
	return command
}

// build returns the programs in the order given. Without a version they call themselves "(devel)".
func (t target) build(version string, programs ...string) ([]file, error) {
	scratch, err := os.MkdirTemp("", "eksapply-pack")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	build := t.goCommand("build", append([]string{"-trimpath", "-ldflags=-s -w -buildid= -X " + versionVariable + "=" + version, "-o", scratch}, programs...)...)
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("building for %s/%s: %w", t.os, t.arch, err)
	}
	built := make([]file, len(programs))
	for i, program := range programs {
		built[i] = file{name: path.Base(program), mode: 0o755}
		if t.os == "windows" {
			built[i].name += ".exe"
		}
		if built[i].data, err = os.ReadFile(filepath.Join(scratch, built[i].name)); err != nil {
			return nil, err
		}
	}
	return built, nil
}
