package testbed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Program returns the path of a program that `make tools` put in the cache.
// EKSAPPLY_KUBERNETES chooses another version of the control plane, and of kubectl.
func Program(name string) (string, error) {
	cache := os.Getenv("EKSAPPLY_CACHE")
	if cache == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		cache = filepath.Join(user, "eksapply")
	}
	folder := "bin"
	if version := os.Getenv("EKSAPPLY_KUBERNETES"); version != "" && strings.HasPrefix(name, "kube") {
		folder = "kubernetes-" + version
	}
	path, err := exec.LookPath(filepath.Join(cache, folder, name))
	if err != nil {
		return "", fmt.Errorf("%s is missing, run `make tools`: %w", name, err)
	}
	return path, nil
}

// A process is a child that cannot outlive this one.
type process struct {
	name    string
	logPath string
	signal  syscall.Signal // the one that ends it
	cmd     *exec.Cmd
	exited  chan struct{}
}

// startProcess runs a program from the cache. It sees nothing of the user's environment or home folder.
func startProcess(dir, name string, signal syscall.Signal, env []string, args ...string) (*process, error) {
	path, err := Program(name)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append([]string{"HOME=" + dir}, env...)
	// In a group of its own it misses Ctrl-C, so the parent can still use it while winding down.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	cancelKill, err := onExit(`kill -"$1" "$2"`, strconv.Itoa(int(signal)), strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}

	p := &process{name: name, logPath: log.Name(), signal: signal, cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		cancelKill()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) stop() {
	_ = p.cmd.Process.Signal(p.signal)
	select {
	case <-p.exited:
	case <-time.After(5 * time.Second):
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// await polls until ready succeeds, and gives up early if the process exits.
func (p *process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
			continue
		case <-p.exited:
			err = errors.New(p.cmd.ProcessState.String())
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return ctx.Err()
			}
		}
		lines := strings.Split(p.log(), "\n")
		return fmt.Errorf("%s did not start: %w\n%s", p.name, err, strings.Join(lines[max(0, len(lines)-20):], "\n"))
	}
}

// onExit runs a shell script when this process ends, however it ends: the shell waits on a pipe that
// the kernel closes. Unlike Pdeathsig, that works on macOS too.
func onExit(script string, args ...string) (cancel func(), err error) {
	cmd := exec.Command("/bin/sh", append([]string{"-c", "read _; " + script, "testbed"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}, nil
}

// TempDir makes a folder that is gone once remove is called or this process has ended.
func TempDir() (dir string, remove func(), err error) {
	if dir, err = os.MkdirTemp("", "eksapply-"); err != nil {
		return "", nil, err
	}
	// The pause lets the processes that write there die first.
	cancel, err := onExit(`sleep 1; rm -rf "$1"`, dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, func() {
		_ = os.RemoveAll(dir)
		cancel()
	}, nil
}

// freeAddresses returns unused loopback addresses for a child to listen on. Their ports lie below the
// ephemeral range, so that no outgoing connection takes one before the child has bound it.
func freeAddresses(n int) ([]string, error) {
	var addresses []string
	for failures := 0; len(addresses) < n; {
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000)))
		if err != nil {
			failures++
			if failures == 100 {
				return nil, err
			}
			continue
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

// accepting is a readiness check for await.
func accepting(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
