//go:build unix

package testenv

import (
	"os"
	"os/exec"
	"syscall"
)

// PostgreSQL refuses to run as root, so under root it runs as nobody.
const nobody = 65534

func runUnprivileged(cmd *exec.Cmd) {
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
}

func giveToUnprivileged(path string) error {
	if os.Geteuid() == 0 {
		if err := os.Chown(path, nobody, nobody); err != nil {
			return err
		}
	}
	return os.Chmod(path, 0o700)
}

func suspendProcesses(pids []int, suspend bool) {
	signal := syscall.SIGCONT
	if suspend {
		signal = syscall.SIGSTOP
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // a session may have ended
	}
}
