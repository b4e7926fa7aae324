// Summary condenses the output of "go test -json". Unlike plain "go test", it
// names the suites that were skipped because a program is not installed.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

type testID struct{ Package, Test string }

type event struct {
	testID
	Action, Output string
}

func main() {
	if err := summarise(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func summarise(in io.Reader, out io.Writer) error {
	running := map[testID]string{} // what each unfinished test has printed
	skipped := map[string]int{}    // tests, by what they lack
	results := map[string]int{}
	for decoder := json.NewDecoder(in); decoder.More(); {
		var e event
		if err := decoder.Decode(&e); err != nil {
			return err
		}
		switch {
		case e.Test == "":
			if e.Action == "fail" {
				printUnfinished(out, running, e.Package)
			}
			if e.Output != "PASS\n" && !strings.HasSuffix(e.Output, "[no test files]\n") {
				fmt.Fprint(out, e.Output)
			}
		case e.Action == "pass", e.Action == "fail", e.Action == "skip":
			results[e.Action]++
			if _, why, ok := strings.Cut(running[e.testID], "SKIPPED SUITE: "); ok && e.Action == "skip" {
				why, _, _ = strings.Cut(why, "\n")
				skipped[e.Package+": "+why]++
			} else if e.Action == "fail" {
				fmt.Fprint(out, running[e.testID])
			}
			delete(running, e.testID)
		case !strings.HasPrefix(e.Output, "=== "):
			running[e.testID] += e.Output
		}
	}
	for _, suite := range slices.Sorted(maps.Keys(skipped)) {
		fmt.Fprintf(out, "skipped in %s (%d tests)\n", suite, skipped[suite])
	}
	fmt.Fprintf(out, "%d passed, %d failed, %d skipped\n", results["pass"], results["fail"], results["skip"])
	if results["fail"] > 0 || results["pass"] == 0 {
		return errors.New("the tests did not pass")
	}
	return nil
}

// printUnfinished shows the tests that a panic or a timeout cut short.
func printUnfinished(out io.Writer, running map[testID]string, pkg string) {
	for id, output := range running {
		if id.Package == pkg {
			fmt.Fprint(out, output)
		}
	}
}
