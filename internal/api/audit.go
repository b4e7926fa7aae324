package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// A Verification is the result of checking the audit chain against the rows.
type Verification struct {
	Intact bool   `json:"intact"`
	Head   string `json:"head"` // to keep elsewhere, and give to a later check
	Calls  int64  `json:"calls"`
	Events int64  `json:"events"`
	Pruned int64  `json:"pruned"`
	Flaw   *Flaw  `json:"flaw"` // the first one; nil when Intact
}

// A Flaw is a place where the rows are not what was sealed.
type Flaw struct {
	Kind    string `json:"kind"`
	Table   string `json:"table"`
	Seq     int64  `json:"seq"`
	ID      string `json:"id"`
	Message string `json:"message"`
}

// An ExposureRow sums up the calls that one user sent from one repo to a training tier under one rule.
type ExposureRow struct {
	Repo        string    `json:"repo"` // empty if it was unknown
	User        string    `json:"user"`
	Rule        string    `json:"rule"`
	Model       string    `json:"model"`
	Class       string    `json:"class"`       // of the calls, when they were made
	ClassToday  string    `json:"class_today"` // of the repo, under the policy in effect
	Calls       int64     `json:"calls"`
	InFlight    int64     `json:"in_flight"`
	InputTokens int64     `json:"input_tokens"`
	FirstAt     time.Time `json:"first_at"`
	LastAt      time.Time `json:"last_at"`
}

// Exposure says which repos reached a training tier.
type Exposure struct {
	Rows []ExposureRow `json:"rows"`
	// Bypassed is the imported work, in repos that are not open today, that did not go through the gateway.
	Bypassed []BypassRow `json:"bypassed"`
	// NotOpen lists the repos of Rows and Bypassed that are not open today; "" is the unknown repo.
	NotOpen []string `json:"not_open"`
}

// Verify checks the whole audit chain, and that it passes through the given heads.
// It takes time in proportion to the ledger, so only ctx bounds it.
func (c *Client) Verify(ctx context.Context, heads ...string) (Verification, error) {
	return send[Verification](ctx, c, http.MethodGet, "/audit/verify", url.Values{"head": heads}, "", nil)
}

// Exposure reports what reached a training tier. Of the filter, it takes From, To, Repo, User and Team.
func (c *Client) Exposure(ctx context.Context, f Filter) (Exposure, error) {
	return call[Exposure](ctx, c, http.MethodGet, "/audit/exposure", f.Values(), nil)
}
