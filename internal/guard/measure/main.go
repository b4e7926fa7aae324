// Measure reports how well and how fast the guard recognises real code.
//
//	go run ./internal/guard/measure -indexed DIR... -unrelated DIR...
//
// Each flag may be repeated. The two sets should share no code.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"example.com/tiergate/internal/guard"
	"example.com/tiergate/internal/guard/checkout"
	"example.com/tiergate/internal/store"
)

type options struct {
	indexed, unrelated []string
	excerpts, lines    int
	seed               uint64
	verbose            bool
}

func main() {
	var o options
	flag.Func("indexed", "a `folder` of code to index", func(dir string) error { o.indexed = append(o.indexed, dir); return nil })
	flag.Func("unrelated", "a `folder` of other code", func(dir string) error { o.unrelated = append(o.unrelated, dir); return nil })
	flag.IntVar(&o.excerpts, "excerpts", 2000, "excerpts of each length from each indexed folder")
	flag.IntVar(&o.lines, "lines", 10_000_000, "lines in the large index that speed is measured with; 0 measures no speed")
	flag.Uint64Var(&o.seed, "seed", 1, "picks the excerpts")
	flag.BoolVar(&o.verbose, "v", false, "name each excerpt that is missed and each unrelated file that matches")
	flag.Parse()
	if err := run(context.Background(), o); err != nil {
		fmt.Fprintln(os.Stderr, "measure:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if len(o.indexed) == 0 || len(o.unrelated) == 0 || flag.NArg() > 0 || o.excerpts < 1 {
		return errors.New("give each folder after an -indexed or -unrelated of its own, at least one of each")
	}
	scratch, err := os.MkdirTemp("", "guard-measure-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	indexed, err := readFolders(ctx, o.indexed)
	if err != nil {
		return err
	}
	unrelated, err := readFolders(ctx, o.unrelated)
	if err != nil {
		return err
	}
	if err := measureAccuracy(ctx, o, scratch+"/small", indexed, unrelated); err != nil || o.lines == 0 {
		return err
	}
	return measureSpeed(ctx, o, scratch, indexed, unrelated)
}

// folder is the files of a folder that an index would take.
type folder struct {
	path  string
	files []file
	lines int
}

// file is a whole file, with any licence header.
type file struct {
	path  string
	lines []string
}

func readFolders(ctx context.Context, paths []string) ([]folder, error) {
	folders := make([]folder, len(paths))
	for i, path := range paths {
		f := &folders[i]
		f.path = path
		listed, _, err := checkout.List(ctx, path)
		if err != nil {
			return nil, err
		}
		for _, l := range listed {
			if _, skip, err := l.Read(); err != nil {
				return nil, err
			} else if skip != "" {
				continue
			}
			data, err := os.ReadFile(l.Path)
			if err != nil {
				return nil, err
			}
			text, _ := checkout.Decode(data)
			lines := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
			f.files, f.lines = append(f.files, file{l.Path, lines}), f.lines+len(lines)
		}
		if f.lines < 100 {
			return nil, fmt.Errorf("%s has too little source to measure", path)
		}
	}
	return folders, nil
}

// withGuard runs use on a guard over the store in dir.
func withGuard(ctx context.Context, dir string, use func(*guard.Guard) error) error {
	db, err := store.Open(ctx, store.Options{Dir: dir})
	if err != nil {
		return err
	}
	defer db.Close()
	g := guard.Open(ctx, db, guard.Options{})
	defer g.Close()
	return use(g)
}

// index does what "tiergate guard index" does, less HTTP.
func index(ctx context.Context, g *guard.Guard, path string) (checkout.Result, error) {
	files, _, err := checkout.List(ctx, path)
	if err != nil {
		return checkout.Result{}, err
	}
	result, err := checkout.Fingerprint(ctx, files, func() {})
	if err != nil {
		return result, err
	}
	for batch := range slices.Chunk(result.Fingerprints, guard.MaxBatch) {
		if _, _, err := g.Add(ctx, "measure", path, batch); err != nil {
			return result, err
		}
	}
	return result, nil
}
