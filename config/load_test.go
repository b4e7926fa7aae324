package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/spf13/pflag"

	"example.com/tiergate/config"
)

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := config.Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func load(t *testing.T, source config.Source) *config.Config {
	t.Helper()
	c, err := config.Load(source)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func read(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// isolate gives a test an empty working directory and home, and no TIERGATE_ variables.
func isolate(t *testing.T) {
	t.Chdir(t.TempDir())
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData", "USERPROFILE"} {
		t.Setenv(name, home)
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "TIERGATE_") {
			t.Setenv(name, "")
		}
	}
}

func flags(t *testing.T, args ...string) *pflag.FlagSet {
	t.Helper()
	set := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	for _, name := range []string{"config", "listen", "data-dir", "upstream"} {
		set.String(name, "a default that must not count", "")
	}
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	return set
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestDiscovery(t *testing.T) {
	isolate(t)
	userDir, err := os.UserConfigDir()
	if err != nil {
		t.Fatal(err)
	}
	for _, decoy := range []string{"tiergate", "tiergate.env", "tiergate.json"} {
		write(t, decoy, `{"data_dir": "decoy"}`)
	}
	if _, err := os.Stat("/etc/tiergate"); err != nil {
		if c := load(t, config.Source{}); c.File() != "" || c.Hash() != parse(t, "").Hash() {
			t.Errorf("with no file, got %q:\n%s", c.File(), c.Print())
		}
	}
	var source config.Source
	for _, step := range []struct {
		file string
		name func(string)
	}{
		{filepath.Join(userDir, "tiergate", "tiergate.yaml"), func(string) {}},
		{"tiergate.yml", func(string) {}},
		{"tiergate.yaml", func(string) {}},
		{"by-variable", func(file string) { t.Setenv("TIERGATE_CONFIG", file) }},
		{"by-flag", func(file string) { source.Flags = flags(t, "--config", file) }},
		{"by-field", func(file string) { source.File = file }},
	} {
		write(t, step.file, "data_dir: '"+step.file+"'\n")
		step.name(step.file)
		if c := load(t, source); c.DataDir != step.file || !strings.HasSuffix(c.File(), step.file) {
			t.Errorf("%s should outrank what came before, but %s was read", step.file, c.File())
		}
	}
}

func TestAFileThatIsFoundButBrokenIsNotPassedOver(t *testing.T) {
	isolate(t)
	write(t, "tiergate.yaml", "policy:\n\trepos: []\n")
	_, err := config.Load(config.Source{})
	wantError(t, err, "tiergate.yaml:2: ", "tab")
}

func TestUnreadableFiles(t *testing.T) {
	isolate(t)
	write(t, "huge.yaml", strings.Repeat("#\n", 5<<20))
	for file, want := range map[string]string{"absent.yaml": "cannot read", ".": "cannot read", "huge.yaml": "at most 8MiB"} {
		_, err := config.Load(config.Source{File: file})
		wantError(t, err, file+": ", want)
	}
}

func TestFlagsOutrankVariablesWhichOutrankTheFile(t *testing.T) {
	isolate(t)
	write(t, "tiergate.yaml", `
listen: ":1"
data_dir: file
log_level: warn
timezone: Europe/Paris
models: [{id: muse-spark-1.3, prices: [{from: 2027-01-01, input: 2, cached_input: 1, output: 5}]}]
`)
	for name, text := range map[string]string{
		"LISTEN": ":2", "DATA_DIR": "variable", "TIMEZONE": "Asia/Tokyo", "RETENTION": "90d",
		"ALERTS_WEBHOOK_URL": "https://hooks.example.com/x",
		// None of these is a setting.
		"URL": "http://127.0.0.1:1", "KEY": "tg_x", "ADMIN_KEY": "tg_y", "PORT": "tcp://10.0.0.1:80", "REDIS_PORT": "6379",
	} {
		t.Setenv("TIERGATE_"+name, text)
	}
	c := load(t, config.Source{Flags: flags(t, "--listen", ":3", "--upstream", "http://127.0.0.1:9/")})
	equal(t, "listen", c.Listen, ":3")
	equal(t, "data_dir", c.DataDir, "variable")
	equal(t, "log_level", c.LogLevel, "warn")
	equal(t, "retention", c.Retention, 90*24*time.Hour)
	equal(t, "base_url", c.Upstreams[0].BaseURL, "http://127.0.0.1:9/v1")
	equal(t, "webhook_url", c.Alerts.WebhookURL, "https://hooks.example.com/x")
	equal(t, "a date in the variable's zone", c.Models[0].Prices[1].From.UTC().Format(time.RFC3339), "2026-12-31T15:00:00Z")
	equal(t, "Parse under variables", parse(t, "").Listen, "127.0.0.1:8080")
}

func TestMistakesOutsideTheFileNameTheirSource(t *testing.T) {
	isolate(t)
	write(t, "tiergate.yaml", "{}")
	t.Setenv("TIERGATE_MAX_BODY", "lots")
	t.Setenv("TIERGATE_DATABSE_URL", "postgres://u:hunter2@db/tiergate")
	_, err := config.Load(config.Source{Flags: flags(t, "--listen", "8080", "--upstream", "localhost:9")})
	wantError(t, err, "TIERGATE_MAX_BODY: max_body: ", "--listen: listen: expected HOST:PORT", "--upstream: ",
		"TIERGATE_DATABSE_URL: there is no such variable; did you mean TIERGATE_DATABASE_URL?")
	if err != nil && strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a password is in %v", err)
	}
}

func TestHomeInPaths(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("paths are written with backslashes there")
	}
	t.Setenv("HOME", "/home/dev-01")
	equal(t, "data_dir", parse(t, "data_dir: ~/data").DataDir, "/home/dev-01/data")
}

func TestReload(t *testing.T) {
	const (
		open   = "policy:\n  repos:\n    - class: open\n      match: github.com/acme/*\n"
		strict = "    - class: blocked\n      match: github.com/acme/vault\n"
	)
	for _, tc := range []struct{ name, before, after, refusal string }{
		{"a rule added", open, open + strict, ""},
		{"the last rule removed", open + strict, open, ""},
		{"the last line break removed", open, strings.TrimSpace(open), ""},
		{"the last rule removed, in UTF-16", utf16(t, open+strict), utf16(t, open), ""},
		{"emptied on purpose", open, "{}", ""},
		{"empty all along", "", "# nothing\n", ""},
		{"the end marker kept", open + "...\n", open + strict + "...\n", ""},
		{"a typo", open, open + "  evidnce: verified\n", `f.yaml:5: policy: "evidnce" is not a setting here; did you mean "evidence"?`},
		{"emptied", open, "", "now empty"},
		{"only its first comment written", "# policy\n" + open, "# policy\n", "now empty"},
		{"cut within a line", open + strict, strings.TrimSuffix(open+strict, "lt\n"), "f.yaml:6: the file is the earlier one cut off"},
		{"cut between lines, before the end marker", open + strict + "...\n", open, "no longer ends with"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			isolate(t)
			write(t, "f.yaml", tc.before)
			old := load(t, config.Source{File: "f.yaml", Flags: flags(t, "--listen", ":3")})
			hash := old.Hash()
			write(t, "f.yaml", tc.after)
			now, err := old.Reload()
			equal(t, "the old settings", old.Hash(), hash)
			if tc.refusal != "" {
				wantError(t, err, tc.refusal)
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "rules", fmt.Sprint(now.Policy), fmt.Sprint(parse(t, tc.after).Policy))
			equal(t, "the flag", now.Listen, ":3")
		})
	}
}

func TestReloadNeverFallsBackToAnotherFile(t *testing.T) {
	isolate(t)
	write(t, "tiergate.yaml", "log_level: warn\n")
	c := load(t, config.Source{})
	if err := os.Rename("tiergate.yaml", "tiergate.yml"); err != nil {
		t.Fatal(err)
	}
	_, err := c.Reload()
	wantError(t, err, "tiergate.yaml: cannot read")
}

func TestReloadOfParsedText(t *testing.T) {
	c := parse(t, "log_level: warn")
	again, err := c.Reload()
	if err != nil || again.Hash() != c.Hash() {
		t.Errorf("got other settings, or the error %v", err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
