package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// RedisServer is a throwaway Redis on loopback that keeps nothing on disk.
type RedisServer struct {
	// URL and Addr stay the same across restarts. The URL has no password.
	URL  string
	Addr string

	t      testing.TB
	dir    string
	args   []string
	cmd    *exec.Cmd // nil while stopped
	exited chan struct{}
}

// Redis starts a server that is removed when the test ends. Any args, such as
// "--requirepass", "x", go to redis-server. Redis does not work in virtual time.
func Redis(t testing.TB, args ...string) *RedisServer {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil || runtime.GOOS == "windows" {
		Missing(t, "Redis")
	}
	s := &RedisServer{t: t, dir: t.TempDir(), args: args}
	t.Cleanup(s.Stop)
	var err error
	// Another process may take the port before the server does.
	for range 5 {
		s.check(s.choosePort())
		if err = s.start(); err == nil {
			break
		}
	}
	s.check(err)
	return s
}

// Client returns a client set up like the gateway's. It is closed when the test ends.
func (s *RedisServer) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, ContextTimeoutEnabled: true, MaxRetries: -1, DialerRetries: 1})
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Start starts a stopped server again, empty.
func (s *RedisServer) Start() {
	s.t.Helper()
	s.check(s.start())
}

// Stop kills the server, and its data with it.
func (s *RedisServer) Stop() {
	if s.cmd == nil {
		return
	}
	_ = s.cmd.Process.Kill() // it may have ended already
	<-s.exited
	s.cmd = nil
}

// Freeze suspends a running server: connections are accepted and nothing answers.
func (s *RedisServer) Freeze() { suspendProcesses([]int{s.cmd.Process.Pid}, true) }

// Thaw undoes Freeze.
func (s *RedisServer) Thaw() { suspendProcesses([]int{s.cmd.Process.Pid}, false) }

func (s *RedisServer) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("Redis for the test: %v", err)
	}
}

func (s *RedisServer) choosePort() error {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	s.Addr = l.Addr().String()
	s.URL = "redis://" + s.Addr
	return l.Close()
}

// start waits for the server's own word that it is ready: an answer on the
// port could come from another test's.
func (s *RedisServer) start() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	_, port, _ := strings.Cut(s.Addr, ":")
	args := append([]string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "no"}, s.args...)
	cmd := exec.CommandContext(context.Background(), "redis-server", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // its log says why
		close(exited)
	}()
	s.cmd, s.exited = cmd, exited

	var text []byte
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		select {
		case <-exited:
			deadline = time.Time{}
		case <-time.After(10 * time.Millisecond):
		}
		if text, _ = os.ReadFile(log.Name()); strings.Contains(string(text), "Ready to accept connections") {
			return nil
		}
	}
	s.Stop()
	return fmt.Errorf("the server did not start:\n%s", text)
}
