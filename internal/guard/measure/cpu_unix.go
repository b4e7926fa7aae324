//go:build unix

package main

import (
	"syscall"
	"time"
)

// cpuTime is what this process has used, which other work does not inflate.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
