package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// A GuardIndex describes the fingerprints that are stored for one repo.
type GuardIndex struct {
	Repo string `json:"repo"`
	// Class is the repo's class today. The code of an open repo counts as public.
	Class        string    `json:"class"`
	Fingerprints int64     `json:"fingerprints"`
	Bytes        int64     `json:"bytes"`
	CreatedAt    time.Time `json:"created_at"`
	// UpdatedAt is when the repo was last indexed, even if nothing was new.
	UpdatedAt time.Time `json:"updated_at"`
	// Damage says why the index cannot be used. While any has some, nothing goes to Contributor.
	Damage string `json:"damage,omitempty"`
}

// GuardIndexes is the reply of GET /guard/indexes.
type GuardIndexes struct {
	Indexes []GuardIndex `json:"indexes"`
}

// A GuardUpload is the body of POST /guard/indexes.
type GuardUpload struct {
	Repo         string `json:"repo"`
	Fingerprints []byte `json:"fingerprints"` // from guard.Pack
}

// GuardUploaded is the reply of POST /guard/indexes.
type GuardUploaded struct {
	Index GuardIndex `json:"index"`
	Added int64      `json:"added"` // fingerprints that the index did not have
}

// GuardRemoved is the reply of DELETE /guard/indexes.
type GuardRemoved struct {
	Repo string `json:"repo"`
}

// A GuardTrace is the body of POST /guard/check: a guard.Trace.
type GuardTrace struct {
	Fingerprints []byte `json:"fingerprints"` // from guard.Pack, in the order of the text
	Steps        []byte `json:"steps"`
}

// A GuardVerdict is the reply of POST /guard/check.
type GuardVerdict struct {
	Match bool   `json:"match"`
	Repo  string `json:"repo,omitempty"`
	// Markers and Credentials are what else a scan looks for. The caller, who
	// has the text, must look for them itself.
	Markers     []string `json:"markers"`
	Credentials bool     `json:"credentials"`
}

// GuardIndexes lists the indexes, by repo.
func (c *Client) GuardIndexes(ctx context.Context) (GuardIndexes, error) {
	return call[GuardIndexes](ctx, c, http.MethodGet, "/guard/indexes", nil, nil)
}

// AddToGuardIndex adds fingerprints to a repo's index. Repeating it does no harm.
func (c *Client) AddToGuardIndex(ctx context.Context, upload GuardUpload) (GuardUploaded, error) {
	return call[GuardUploaded](ctx, c, http.MethodPost, "/guard/indexes", nil, upload)
}

// RemoveGuardIndex deletes a repo's index.
func (c *Client) RemoveGuardIndex(ctx context.Context, repo string) (GuardRemoved, error) {
	return call[GuardRemoved](ctx, c, http.MethodDelete, "/guard/indexes", url.Values{"repo": {repo}}, nil)
}

// CheckGuard asks whether a text's fingerprints match an index.
func (c *Client) CheckGuard(ctx context.Context, trace GuardTrace) (GuardVerdict, error) {
	return call[GuardVerdict](ctx, c, http.MethodPost, "/guard/check", nil, trace)
}
