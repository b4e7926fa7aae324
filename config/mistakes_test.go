package config_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"example.com/tiergate/config"
)

var update = flag.Bool("update", false, "write the messages in testdata/mistakes.txtar again")

func TestMistakes(t *testing.T) {
	const name = "testdata/mistakes.txtar"
	archive := txtar.Parse([]byte(read(t, name)))
	want := map[string]string{}
	for _, file := range archive.Files {
		want[file.Name] = string(file.Data)
	}
	got := &txtar.Archive{Comment: archive.Comment}
	for _, file := range archive.Files {
		base, isInput := strings.CutSuffix(file.Name, ".yaml")
		if !isInput {
			continue
		}
		c, err := config.Parse("f", file.Data)
		if err == nil || c != nil {
			t.Errorf("%s was accepted", file.Name)
			continue
		}
		got.Files = append(got.Files, file, txtar.File{Name: base + ".err", Data: []byte(err.Error() + "\n")})
		if !*update {
			equal(t, file.Name, "\n"+err.Error()+"\n", "\n"+want[base+".err"])
		}
	}
	if *update {
		if err := os.WriteFile(name, txtar.Format(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestInvisibleMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"log_level: info\nguard: {markers: [Propri\xe9t\xe9]}\n": "f:2: this line is not UTF-8",
		"log_level: info\n\x1b[0m":                               `f:2: this line holds the control character '\x1b'`,
		"policy: {}\n\x00\x00\x00\x00":                           "f:2: this line is not UTF-8",
		"budgets: [{id: a, usd: 1, period: day, team: a\u200b}]": "invisible",
	} {
		_, err := config.Parse("f", []byte(text))
		wantError(t, err, want)
	}
}

func TestAliasesCannotBlowAFileUp(t *testing.T) {
	text := "budgets:\n  - &m0 {usd: 1}\n"
	for i := 1; i < 9; i++ {
		text += fmt.Sprintf("  - &m%d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*m%d,", i-1), 30))
	}
	_, err := config.Parse("f", []byte(text))
	wantError(t, err, "too many values")
}

func TestRulesThatTakeEffectSomewhereAreKept(t *testing.T) {
	for _, rules := range []string{
		"{match: a.com/x/y, class: proprietary}",
		"{match: a.com/x/*, class: open}, {match: a.com/x/y, class: open}",
		"{match: a.com/x/*, class: proprietary}, {match: a.com/x/**, class: open}",
		"{match: a.com/x/*-a, class: blocked}, {match: a.com/x/b-*, class: open}",
		"{match: a.com/x/**, max_effort: low}, {match: a.com/x/y, class: open, max_effort: high}",
		"{match: a.com/x/**, max_effort: high}, {match: a.com/x/y, max_effort: low}",
		"{match: a.com/x/**, models: [auto]}, {match: a.com/x/y, models: [muse-spark-1.3]}",
		"{match: a.com/x/**, on_violation: reroute}, {match: a.com/x/y, on_violation: deny}",
		"{match: a.com/*/**/y, class: blocked}, {match: a.com/**/y, class: open}",
	} {
		parse(t, "policy: {repos: ["+rules+"]}")
	}
}
