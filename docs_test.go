package tiergate_test

import (
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"example.com/tiergate/internal/policy"
)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	link, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`[^\w\n# -]`)
	walk(t, ".md", func(file string) {
		for _, match := range link.FindAllStringSubmatch(read(t, file), -1) {
			target := file
			if match[1] != "" {
				target = path.Join(path.Dir(file), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", file, err)
			} else if anchor := match[2]; anchor != "" {
				headings := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(read(t, target)), ""), " ", "-")
				if !strings.Contains(headings, "#-"+anchor+"\n") {
					t.Errorf("%s: %s has no heading %s", file, target, anchor)
				}
			}
		}
	})
}

func TestTheModelAPIsReferenceIsComplete(t *testing.T) {
	reference := read(t, "docs/reference/model-api.md")
	var names []string
	for _, reason := range policy.Reasons() {
		names = append(names, string(reason))
	}
	surface := regexp.MustCompile(`"(X-Tiergate-[\w-]+)"|code[A-Z]\w+ += "(\w+)"|Refusal = "(\w+)"`)
	walk(t, ".go", func(file string) {
		if dir := path.Dir(file); dir == "gateway" || dir == "internal/wire" || dir == "internal/policy" {
			for _, match := range surface.FindAllStringSubmatch(read(t, file), -1) {
				names = append(names, match[1]+match[2]+match[3])
			}
		}
	})
	for _, name := range names {
		if !strings.Contains(reference, "`"+name+"`") {
			t.Errorf("%s is not in the reference", name)
		}
	}
}
