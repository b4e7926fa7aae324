package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/tiergate/internal/guard"
	"example.com/tiergate/internal/guard/forms"
)

const (
	turnBytes    = 256 << 10
	messageBytes = turnBytes / 200
	turnsPerForm = 50
	rounds       = 3
)

func measureSpeed(ctx context.Context, o options, scratch string, indexed, unrelated []folder) error {
	source, data := filepath.Join(scratch, "source"), filepath.Join(scratch, "large")
	if err := writeCopies(source, indexed, o); err != nil {
		return err
	}
	err := withGuard(ctx, data, func(g *guard.Guard) error {
		started, cpu := time.Now(), cpuTime()
		result, err := index(ctx, g, source)
		fmt.Printf("\nlarge index: %d lines, %d fingerprints, indexed in %.1f s (%.1f s of CPU)\n",
			result.Lines, len(result.Fingerprints), time.Since(started).Seconds(), (cpuTime() - cpu).Seconds())
		return err
	})
	if err != nil {
		return err
	}
	heap, cpu := liveHeap(), cpuTime()
	return withGuard(ctx, data, func(g *guard.Guard) error {
		loading := cpuTime() - cpu
		fmt.Printf("loaded in %.2f s of CPU, into %.0f MB\n", loading.Seconds(), float64(liveHeap()-heap)/1e6)
		defer runtime.KeepAlive(indexed) // so that the index is the only difference in the heap
		return reportScans(ctx, g, unrelated)
	})
}

// writeCopies makes a checkout of the wanted size from the indexed code. Each
// copy has its alphabet shuffled, so it has the shape of real code and
// fingerprints of its own.
func writeCopies(dir string, indexed []folder, o options) error {
	random := rand.New(rand.NewPCG(o.seed, 1))
	for round, lines := 0, 0; ; round++ {
		copyDir := filepath.Join(dir, strconv.Itoa(round))
		if err := os.MkdirAll(copyDir, 0o700); err != nil {
			return err
		}
		alphabet := random.Perm(26)
		for i, f := range indexed {
			for j, file := range f.files {
				if lines >= o.lines {
					return nil
				}
				text := []byte(strings.Join(file.lines, "\n") + "\n")
				for k, c := range text {
					if c >= 'a' && c <= 'z' {
						text[k] = 'a' + byte(alphabet[c-'a'])
					}
				}
				if err := os.WriteFile(filepath.Join(copyDir, fmt.Sprintf("%d-%d", i, j)), text, 0o600); err != nil {
					return err
				}
				lines += len(file.lines)
			}
		}
	}
}

func reportScans(ctx context.Context, g *guard.Guard, unrelated []folder) error {
	fmt.Println("\nscanning turns of 256 KB with that index and the default settings, by CPU time, best of", rounds)
	for _, form := range forms.All() {
		if err := reportScan(g, guard.Settings{}, form, unrelated); err != nil {
			return err
		}
	}
	form := forms.All()[0]
	form.Name = "raw text, with two markers"
	if err := reportScan(g, guard.Settings{Markers: []string{"Acme confidential", "do not leave Acme"}}, form, unrelated); err != nil {
		return err
	}
	open := make(map[string]bool)
	for _, f := range unrelated {
		if _, err := index(ctx, g, f.path); err != nil {
			return err
		}
		open[f.path] = true
	}
	form.Name = "raw text of an indexed open repo"
	return reportScan(g, guard.Settings{Public: func(repo string) bool { return open[repo] }}, form, unrelated)
}

func reportScan(g *guard.Guard, settings guard.Settings, form forms.Form, unrelated []folder) error {
	g.Configure(settings)
	turns := makeTurns(g, form, unrelated)
	if len(turns) == 0 {
		return errors.New("the unrelated folders have too little source for one turn")
	}
	first, again := time.Hour, time.Hour
	for range rounds {
		g.Configure(settings) // forgets what was clean
		first = min(first, timeScans(g, turns))
		again = min(again, timeScans(g, turns))
	}
	size := float64(len(slices.Concat(turns...))) / 1e6
	fmt.Printf("  %-34s new %4.0f MB/s   seen before %5.0f MB/s, %4d µs a turn\n",
		form.Name, size/first.Seconds(), size/again.Seconds(), again.Microseconds()/int64(len(turns)))
	return nil
}

// makeTurns returns clean requests, since a scan stops at its first finding. No
// text is used twice, and the files come from every folder in turn.
func makeTurns(g *guard.Guard, form forms.Form, unrelated []folder) (turns [][]byte) {
	var messages []string
	size := 0
	for i, more := 0, true; more && len(turns) < turnsPerForm; i++ {
		more = false
		for _, f := range unrelated {
			if i >= len(f.files) {
				continue
			}
			more = true
			for lines := range slices.Chunk(f.files[i].lines, messageBytes/40) {
				message := form.Message(lines)
				if messages, size = append(messages, message), size+len(message); size < turnBytes {
					continue
				}
				if turn := forms.Request(messages...); g.Scan(turn).Kind == guard.Clean {
					turns = append(turns, turn)
				}
				messages, size = nil, 0
			}
		}
	}
	return turns
}

func timeScans(g *guard.Guard, turns [][]byte) time.Duration {
	runtime.GC()
	start := cpuTime()
	for _, turn := range turns {
		g.Scan(turn)
	}
	return cpuTime() - start
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves what pools held
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
