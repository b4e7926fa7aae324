package policy_test

import (
	"strings"
	"testing"

	"example.com/tiergate/internal/policy"
)

var spellings = map[string]string{
	"github.com/acme/app":                            "github.com/acme/app",
	"https://github.com/acme/app.git":                "github.com/acme/app",
	"HTTPS://GitHub.com/Acme/App.GIT/":               "github.com/acme/app",
	"https://user:s3cr3t@x@github.com:443/acme/app":  "github.com/acme/app",
	"ssh://git@github.com:22/acme/app.git":           "github.com/acme/app",
	"git@github.com:acme/app.git":                    "github.com/acme/app",
	"git@github.com:/acme/app":                       "github.com/acme/app",
	"ssh://git@ssh.github.com:443/acme/app.git":      "github.com/acme/app",
	"https://www.github.com/acme/app":                "github.com/acme/app",
	"github.com:acme/app":                            "github.com/acme/app",
	"git://github.com./acme//app/.git":               "github.com/acme/app",
	"https://github.com/acme/%41pp":                  "github.com/acme/app",
	"git.example.com:8443/group/sub/app":             "git.example.com/group/sub/app",
	"git@git.example.com:2024/app.git":               "git.example.com/2024/app",
	"https://dev.example.com/org/Two%20Words/_git/x": "dev.example.com/org/two words/_git/x",
}

func TestEverySpellingOfARemoteGivesOneName(t *testing.T) {
	for remote, want := range spellings {
		if got, err := policy.ParseRepo(" " + remote + " "); got != want || err != nil {
			t.Errorf("ParseRepo(%q) = %q, %v; want %q", remote, got, err, want)
		}
	}
}

func TestUnreadableRemotesAreRefusedWithoutBeingQuoted(t *testing.T) {
	for _, remote := range []string{
		"", "unknown", "github.com", "github.com/", "/srv/git/app", "../app", "./app", "~/app", `C:\src\app`, "C:/src/app",
		"file:///srv/app", "github.com/acme/oss-x/../vault", "github.com/acme/oss-x/%2e%2e/vault", "github.com/acme/*",
		"https://user:s3cr3t/x@github.com/acme/app", "https://github.com/acme/app?token=s3cr3t", "github.com/acme/a\x00b",
		"https://bot:12/s3cr3t@github.com/acme/app", "bot:x/s3cr3t@github.com/acme/app",
		"github.com/acme/" + strings.Repeat("a", 600), "github.com/acme/\xff",
	} {
		got, err := policy.ParseRepo(remote)
		if err == nil || got != "" || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("ParseRepo(%q) = %q, %v; want an error that quotes nothing", remote, got, err)
		}
	}
}

func TestPatterns(t *testing.T) {
	for _, tc := range []struct {
		pattern, repo string
		want          bool
	}{
		{"github.com/acme/oss-*", "github.com/acme/oss-tools", true},
		{"github.com/acme/oss-*", "github.com/acme/oss-tools/secret", false},
		{"github.com/acme/oss-*", "githubxcom/acme/oss-tools", false},
		{"github.com/acme/app", "github.com/acme/app2", false},
		{"github.com/acme/**", "github.com/acme/a/b/c", true},
		{"github.com/acme/**", "github.com/acme-labs/a", false},
		{"github.com/acme/app*/**", "github.com/acme/app", true},
		{"gitlab.com/acme/secret-**", "gitlab.com/acme/secret-a/b/c", true},
		{"gitlab.com/**/vault", "gitlab.com/vault", true},
		{"gitlab.com/**/**/vault", "gitlab.com/a/b/vault", true},
		{"gitlab.com/**/vault", "gitlab.com/a/myvault", false},
		{"**/vault", "gitlab.com/a/vault", true},
		{"*.example.com/a/*", "git.example.com/a/b", true},
		{"git@GitHub.com:Acme/OSS-*.git", "github.com/acme/oss-x", true},
		{"**", "github.com/a/b", true},
		{"**", "", false},
	} {
		pattern, err := policy.ParsePattern(tc.pattern)
		if err != nil || pattern.Match(tc.repo) != tc.want {
			t.Errorf("%q matches %q: %v, %v; want %v", tc.pattern, tc.repo, pattern.Match(tc.repo), err, tc.want)
		}
	}
	for _, text := range []string{"", "github.com", "*", "github.com/acme/{a,b}", "github.com/acme/[ab]", "github.com/acme/a?"} {
		if _, err := policy.ParsePattern(text); err == nil {
			t.Errorf("ParsePattern(%q) succeeded", text)
		}
	}
}

func FuzzParseRepo(f *testing.F) {
	for remote := range spellings {
		f.Add(remote)
	}
	f.Fuzz(func(t *testing.T, remote string) {
		_, _ = policy.ParsePattern(remote)
		name, err := policy.ParseRepo(remote)
		if err != nil {
			return
		}
		// The launcher sends names, which the gateway reads again.
		if again, err := policy.ParseRepo(name); again != name {
			t.Fatalf("%q gives %q, and that gives %q, %v", remote, name, again, err)
		}
		if pattern, err := policy.ParsePattern(remote); err != nil || !pattern.Match(name) {
			t.Fatalf("as a pattern, %q does not match its own name %q: %v", remote, name, err)
		}
	})
}
