package checkout

import (
	"bytes"
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/tiergate/internal/guard"
)

// Result is what Fingerprint made of some files.
type Result struct {
	Fingerprints []guard.Fingerprint // each once, in rising order
	Files, Lines int                 // that were indexed
	Skipped      map[Skip][]string   // paths, sorted
}

// Fingerprint reads the files on every core. It calls progress after each one,
// never concurrently. A file that cannot be read is an error: an index with a
// silent gap would promise more than it keeps.
func Fingerprint(ctx context.Context, files []File, progress func()) (Result, error) {
	result := Result{Skipped: make(map[Skip][]string)}
	var mu sync.Mutex
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, file := range files {
		if running.Err() != nil {
			break
		}
		group.Go(func() error {
			text, skip, err := file.Read()
			if err != nil {
				return err
			}
			prints, lines := guard.Fingerprints(text), bytes.Count(text, []byte("\n"))
			mu.Lock()
			defer mu.Unlock()
			if skip == "" {
				result.Fingerprints = append(result.Fingerprints, prints...)
				result.Files, result.Lines = result.Files+1, result.Lines+lines
			} else {
				result.Skipped[skip] = append(result.Skipped[skip], file.Path)
			}
			progress()
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	slices.Sort(result.Fingerprints)
	result.Fingerprints = slices.Compact(result.Fingerprints)
	for _, paths := range result.Skipped {
		slices.Sort(paths)
	}
	return result, ctx.Err()
}
