package testenv

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// patience bounds every wait for a process. It is long, because only a failing test reaches it.
const patience = 2 * time.Minute

var builtBinary = sync.OnceValues(buildBinary)

// Binary returns the path of tiergate, built from this checkout. Call it before changing HOME or the working folder.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := builtBinary()
	if err != nil {
		t.Fatalf("build tiergate: %v", err)
	}
	return path
}

// buildBinary builds to one place for each checkout, so that go build can skip the link when nothing has changed.
func buildBinary() (string, error) {
	ctx := context.Background()
	out, err := exec.CommandContext(ctx, "go", "env", "GOMOD", "GOEXE").Output()
	if err != nil {
		return "", fmt.Errorf("go env: %w", err)
	}
	gomod, suffix, _ := strings.Cut(string(out), "\n")
	root := filepath.Dir(gomod)
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	dir := filepath.Join(cache, "tiergate-test", fmt.Sprintf("bin-%.6x", sha256.Sum256([]byte(root))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock")) // test packages run side by side
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()

	path := filepath.Join(dir, "tiergate"+strings.TrimSpace(suffix))
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", path, "./cmd/tiergate")
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, dependOnSources(root)
}

// dependOnSources lists the checkout's folders. go test notes that, and so does not reuse the result of a test
// whose binary has changed.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return err
	})
}

// Process is a running tiergate. It is killed when the test ends, and a failed test logs the end of its output.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output output
	exited chan struct{}
}

// Start runs tiergate in an empty folder that is also its home, with env ("NAME=value") as its only other variables.
func Start(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.CommandContext(context.Background(), Binary(t), args...), exited: make(chan struct{})}
	p.cmd.Dir = t.TempDir()
	p.cmd.Env = append([]string{"HOME=" + p.cmd.Dir}, env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	if err := p.cmd.Start(); err != nil {
		t.Fatalf("start tiergate: %v", err)
	}
	go func() {
		_ = p.cmd.Wait() // Wait reads the status from ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if text := p.Output(); t.Failed() {
			t.Logf("tiergate %s (process %d) ended with:\n%s", args[0], p.PID(), text[max(0, len(text)-3000):])
		}
	})
	return p
}

// URL waits until "tiergate serve" or "tiergate sim" is listening, and returns the address that it printed.
func (p *Process) URL() string {
	p.t.Helper()
	return p.Await(`is listening on (https?://\S+)\n`)[1]
}

// Await waits for the output to match a regular expression, and returns the match and its groups.
func (p *Process) Await(pattern string) []string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		over := p.Exited() || time.Now().After(deadline)
		if match := re.FindStringSubmatch(p.Output()); match != nil {
			return match
		}
		if over {
			p.t.Fatalf("tiergate never printed %q", pattern)
		}
	}
}

// Output returns what the process has written to both standard output and standard error.
func (p *Process) Output() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("signal tiergate: %v", err)
	}
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit status, which is -1 after death by a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatal("tiergate did not exit")
	}
	return p.cmd.ProcessState.ExitCode()
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}
