// Package testenv starts the throwaway servers and processes that tests need, on loopback.
package testenv

import (
	"os"
	"testing"
)

// Missing ends a test that needs a program which is not installed. It skips,
// unless TIERGATE_TEST_REQUIRE=1 says that every suite must run.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("TIERGATE_TEST_REQUIRE") == "1" {
		t.Fatalf("%s is not installed, and TIERGATE_TEST_REQUIRE=1", what)
	}
	t.Skipf("SKIPPED SUITE: %s is not installed", what)
}
