package config

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func reference(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../docs/reference/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

var settingRow = regexp.MustCompile("(?m)^\\| `([a-z_.]+)`[ †]*\\| (?:`(.*?)` \\|)?")

func TestTheReferenceListsEverySettingOnce(t *testing.T) {
	rows := map[path]int{}
	for _, row := range settingRow.FindAllStringSubmatch(reference(t), -1) {
		rows[path(row[1])]++
	}
	c := new(Config)
	headings := map[path]bool{}
	for _, s := range c.settings() {
		headings[path(s.key)] = s.inner != nil
	}
	walk(c.settings(), "", func(at path) {
		if rows[at] != 1 && !headings[at] {
			t.Errorf("%s has %d rows", at, rows[at])
		}
		delete(rows, at)
	})
	for at := range rows {
		t.Errorf("%s has a row, but is not a setting", at)
	}
}

// The entries of lists apart, setting a default again must change nothing.
func TestTheReferenceHasTheRealDefaults(t *testing.T) {
	builtin, err := Parse("", nil)
	if err != nil {
		t.Fatal(err)
	}
	outsideLists := regexp.MustCompile(`^((policy|queue|cache|guard|sso)\.)?\w+$`)
	for _, row := range settingRow.FindAllStringSubmatch(reference(t), -1) {
		if row[2] == "" || !outsideLists.MatchString(row[1]) {
			continue
		}
		text := strings.Replace(row[1], ".", ":\n  ", 1) + ": " + row[2]
		if c, err := Parse(row[1], []byte(text)); err != nil || c.Hash() != builtin.Hash() {
			t.Errorf("%s is not the default of %s (error: %v)", row[2], row[1], err)
		}
	}
}

func TestTheReferencesExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(reference(t), -1)
	if len(examples) == 0 {
		t.Fatal("found no example")
	}
	for _, example := range examples {
		if _, err := Parse("example", []byte(example[1])); err != nil {
			t.Errorf("%v\nin:\n%s", err, example[1])
		}
	}
}
