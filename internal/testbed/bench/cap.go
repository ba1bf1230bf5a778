package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/eksapply/eksapply/internal/testbed"
)

// cappedFunction returns a program that starts the function under a cap worth so many MiB, and says what cap that is.
//
// It is RLIMIT_DATA, since a cgroup takes rights that a benchmark should not need. That counts what is mapped for writing,
// resident or not, so it is raised by the tables that Go reserves and never touches. Unlike Lambda's cap, it still counts
// the pages that Go has given back, and leaves out the program's code.
func (p *programs) cappedFunction(mebibytes int) (program, description string) {
	function, err := filepath.Abs(p.function())
	testbed.ExitOn(err)
	untouched := untouchedKiB(function)
	if untouched == 0 || starts(p.limited(function, untouched/2)) {
		return function, "no cap: this system does not enforce RLIMIT_DATA"
	}
	return p.limited(function, mebibytes<<10+untouched),
		fmt.Sprintf("an RLIMIT_DATA that the kernel enforces: %d MiB, and %d for Go's untouched tables", mebibytes, untouched>>10)
}

// limited writes a script beside a link to the function, so that no path needs quoting. A worker inherits the cap.
func (p *programs) limited(function string, kib int) string {
	script := filepath.Join(p.dir, fmt.Sprint("capped-", kib))
	testbed.ExitOn(os.Symlink(function, script+".function"))
	testbed.ExitOn(os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nulimit -d %d && exec \"$0.function\"\n", kib), 0o755))
	return script
}

// untouchedKiB is what an idle function has mapped for writing and does not use, or 0 where there is no /proc.
func untouchedKiB(function string) int {
	ctx := context.Background()
	f, err := testbed.StartFunction(ctx, function, nil)
	testbed.ExitOn(err)
	defer f.Stop()
	_, _ = f.Invoke(ctx, event{Action: "none"}) // which starts the process, and is refused
	pid := childOf(f.EmulatorPID())
	return kibibytes(pid, "status", "VmData:") - kibibytes(pid, "status", "RssAnon:")
}

// starts reports whether a function gets as far as to miss Lambda's variables.
func starts(function string) bool {
	cmd := exec.Command(function)
	cmd.Env = []string{"AWS_EC2_METADATA_DISABLED=true"}
	output, _ := cmd.CombinedOutput()
	return bytes.Contains(output, []byte("AWS_LAMBDA_RUNTIME_API"))
}
