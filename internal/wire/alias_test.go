package wire_test

import (
	"net/http"
	"testing"

	"example.com/tiergate/internal/wire"
)

func TestAnAliasChangesOnlyAHostInCodexMetadata(t *testing.T) {
	for alias, want := range map[string]string{
		"":                                  "work/acme/lib",
		"work/acme/lib=github.com/acme/lib": "github.com/acme/lib",
		"a/b=c/b, Work/acme/lib=h.example/acme/lib": "h.example/acme/lib",
		"work/acme/lib=github.com/acme/oss-lib":     "work/acme/lib",
		"work/acme/app=github.com/acme/app":         "work/acme/lib",
		"work/acme/lib=":                            "work/acme/lib",
		"=github.com/acme/lib":                      "work/acme/lib",
	} {
		claims := wire.ReadClaims(http.Header{
			"X-Tiergate-Alias":      {alias},
			"X-Codex-Turn-Metadata": {`{"workspaces":{"/w":{"associated_remote_urls":{"origin":"git@work:acme/lib.git"}}}}`},
		}, nil)
		if len(claims.Repos) != 1 || claims.Repos[0].Repo != want {
			t.Errorf("with %q got %v; want %s", alias, claims.Repos, want)
		}
		claims = wire.ReadClaims(http.Header{"X-Tiergate-Alias": {alias}, "X-Tiergate-Repo": {"work/acme/lib"}}, nil)
		if len(claims.Repos) != 1 || claims.Repos[0].Repo != "work/acme/lib" {
			t.Errorf("%q made the repo header %v", alias, claims.Repos)
		}
	}
}
