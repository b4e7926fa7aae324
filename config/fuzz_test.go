package config_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"example.com/tiergate/config"
	"example.com/tiergate/internal/policy"
)

// FuzzParse holds any text to the loader's promises: each mistake has a line, and
// what is accepted keeps Contributor on Contributor and prints as itself.
func FuzzParse(f *testing.F) {
	full := read(f, "testdata/full.yaml")
	f.Add(full)
	for _, section := range regexp.MustCompile(`(?m)^\w.*\n(?: .*\n)*`).FindAllString(full, -1) {
		f.Add(section)
	}
	for _, file := range txtar.Parse([]byte(read(f, "testdata/mistakes.txtar"))).Files {
		if strings.HasSuffix(file.Name, ".yaml") {
			f.Add(string(file.Data))
		}
	}
	f.Add("database_url: postgres://u:p@db/x?a=b\nalerts: {webhook_url: 'https://example.com/x'}")
	located := regexp.MustCompile(`^f:[1-9]\d*: \PC+$`)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := config.Parse("f", []byte(text))
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				if !located.MatchString(line) {
					t.Fatalf("%q is not FILE:LINE: TEXT", line)
				}
			}
			return
		}
		for _, m := range c.Models {
			id := policy.CanonicalName(m.ID)
			trains := id == "muse-spark-1.3-contributor" || id == "muse-spark-1.2-contributor"
			if len(m.Prices) == 0 || m.Tier != "contributor" && (trains || m.Tier != "standard") {
				t.Fatalf("accepted the model %+v", m)
			}
		}
		c.DatabaseURL, c.RedisURL, c.Alerts.WebhookURL = "", "", ""
		equal(t, "printed and read again", fields(parse(t, string(c.Print()))), fields(c))
	})
}

func BenchmarkParse(b *testing.B) {
	for _, rules := range []int{0, 1000, 10_000} {
		text := []byte("policy:\n  repos:\n    - {match: github.com/acme/**, max_effort: high}\n")
		for i := range rules {
			text = fmt.Appendf(text, "    - {match: github.com/acme/repo-%d-*, class: %s}\n", i, []string{"open", "blocked"}[i%2])
		}
		b.Run(fmt.Sprintf("rules=%d", rules), func(b *testing.B) {
			for b.Loop() {
				if _, err := config.Parse("f", text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
