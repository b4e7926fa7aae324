package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"unicode"

	"example.com/tiergate/internal/guard"
	"example.com/tiergate/internal/guard/forms"
)

func measureAccuracy(ctx context.Context, o options, dir string, indexed, unrelated []folder) error {
	return withGuard(ctx, dir, func(g *guard.Guard) error {
		g.Configure(guard.Settings{SkipCredentials: true}) // only source counts here
		for _, f := range indexed {
			result, err := index(ctx, g, f.path)
			if err != nil {
				return err
			}
			fmt.Printf("indexed %s: %d files, %d lines, %d fingerprints\n", f.path, result.Files, result.Lines, len(result.Fingerprints))
		}
		reportCaught(g, o, indexed)
		reportFalseMatches(g, o, unrelated)
		return nil
	})
}

type excerpt struct {
	where string
	lines []string
}

// pick draws excerpts that average at least some letters a line. Every line of
// the folder, licence headers included, is as likely a start as any other.
func pick(random *rand.Rand, f folder, count, length, letters int) []excerpt {
	var picked []excerpt
	for tries := 0; len(picked) < count && tries < 100*count; tries++ {
		at, i := random.IntN(f.lines), 0
		for ; at >= len(f.files[i].lines); i++ {
			at -= len(f.files[i].lines)
		}
		if lines := f.files[i].lines[at:]; len(lines) >= length && countLetters(lines[:length]) >= letters*length {
			picked = append(picked, excerpt{fmt.Sprintf("%s:%d", f.files[i].path, at+1), lines[:length]})
		}
	}
	return picked
}

func countLetters(lines []string) (n int) {
	for _, r := range strings.Join(lines, "") {
		if unicode.IsLetter(r) {
			n++
		}
	}
	return n
}

func reportCaught(g *guard.Guard, o options, indexed []folder) {
	random := rand.New(rand.NewPCG(o.seed, 0))
	all := forms.All()
	for _, kind := range []struct{ length, letters int }{{20, 15}, {10, 15}, {20, 0}} {
		fmt.Printf("\ncaught, of %d-line excerpts with %d or more letters a line (a column for each indexed folder, then all)\n", kind.length, kind.letters)
		picked := make([][]excerpt, len(indexed))
		for i, f := range indexed {
			picked[i] = pick(random, f, o.excerpts, kind.length, kind.letters)
		}
		for i, form := range all {
			var row strings.Builder
			var caught, total int
			for _, excerpts := range picked {
				n := countCaught(g, form, excerpts, o.verbose && kind.letters > 0 && i == 0)
				fmt.Fprintf(&row, " %6.2f%%", percent(n, len(excerpts)))
				caught, total = caught+n, total+len(excerpts)
			}
			fmt.Printf("  %-34s%s  %6.2f%%\n", form.Name, &row, percent(caught, total))
		}
	}
}

func countCaught(g *guard.Guard, form forms.Form, excerpts []excerpt, nameMisses bool) (n int) {
	for _, e := range excerpts {
		if g.Scan(forms.Request(form.Message(e.lines))).Kind == guard.Source {
			n++
		} else if nameMisses {
			fmt.Println("    missed", e.where)
		}
	}
	return n
}

func reportFalseMatches(g *guard.Guard, o options, unrelated []folder) {
	fmt.Println("\nunrelated whole files that match")
	var matched, total int
	for _, f := range unrelated {
		n := 0
		for _, file := range f.files {
			if found := g.Scan(forms.Request(forms.Result(strings.Join(file.lines, "\n")))); found.Kind != guard.Clean {
				if n++; o.verbose {
					fmt.Println("    matched", file.path, "with", found.Repo)
				}
			}
		}
		fmt.Printf("  %5d of %5d  %5.2f%%  %s\n", n, len(f.files), percent(n, len(f.files)), f.path)
		matched, total = matched+n, total+len(f.files)
	}
	fmt.Printf("  %5d of %5d  %5.2f%%  all\n", matched, total, percent(matched, total))
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(whole) }
