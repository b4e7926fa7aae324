package testenv

import "os/exec"

// The suites that need PostgreSQL control it with signals, which Windows
// lacks. These let the package build there.

func runUnprivileged(*exec.Cmd) {}

func giveToUnprivileged(string) error { return nil }

func suspendProcesses([]int, bool) {}
