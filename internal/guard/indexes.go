package guard

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/tiergate/internal/store"
)

// MaxBatch is the most fingerprints that Add takes at once. It keeps an upload
// under a megabyte, which proxies commonly allow, and each write short.
const MaxBatch = 100_000

// Errors that are the caller's to mend. Their texts are safe to show.
var (
	ErrNoIndex = errors.New("the repo has no index")
	ErrDamaged = errors.New("the repo's index is damaged: remove it, then index the repo again")
	ErrTooMany = fmt.Errorf("at most %d repos can be indexed", maxRepos)
	ErrBatch   = fmt.Errorf("an upload needs a repo and between 1 and %d fingerprints", MaxBatch)
)

var errStale = errors.New("another replica changed the index")

// Index describes what is stored of one repo.
type Index struct {
	Repo         string
	Fingerprints int64
	Bytes        int64 // in the store
	CreatedAt    time.Time
	UpdatedAt    time.Time // when it was last indexed, even if nothing was new
	Damage       string    // why it cannot be used, if so
}

// Add adds fingerprints to a repo's index, which it makes if need be, and returns
// how many were new. On return they are in force in this process. A large index
// is loaded fastest if its batches come in rising order.
func (g *Guard) Add(ctx context.Context, actor, repo string, prints []Fingerprint) (index Index, added int, err error) {
	prints = slices.Compact(slices.Sorted(slices.Values(prints)))
	if repo == "" || len(prints) == 0 || len(prints) > MaxBatch || prints[len(prints)-1]>>fingerprintBits != 0 {
		return Index{}, 0, ErrBatch
	}
	err = g.exclusively(ctx, func() error {
		// Each stale attempt is another replica's success, so this ends.
		for {
			var r row
			r, added, err = g.tryAdd(ctx, actor, repo, prints)
			if !errors.Is(err, errStale) {
				index = g.view.Load().describe(r)
				return err
			}
		}
	})
	return index, added, err
}

// tryAdd finds what is new in memory, so that the write needs to read no chunk.
func (g *Guard) tryAdd(ctx context.Context, actor, repo string, prints []Fingerprint) (r row, added int, err error) {
	indexes, err := g.refresh(g.life)
	if err != nil {
		return row{}, 0, err
	}
	have, exists := indexes.byRepo[repo]
	switch {
	case have.damage != nil:
		return row{}, 0, ErrDamaged
	case exists:
		prints = slices.DeleteFunc(slices.Clone(prints), func(p Fingerprint) bool {
			return slices.Contains(indexes.table.holders(p), have.slot)
		})
	case len(indexes.byRepo) >= maxRepos:
		return row{}, 0, ErrTooMany
	}
	err = g.write(ctx, func(tx *store.Tx) (err error) {
		r, err = extend(ctx, tx, repo, have.version, prints)
		if err != nil || len(prints) == 0 {
			return err
		}
		detail := fmt.Sprintf("%d fingerprints added, %d in all", len(prints), r.fingerprints)
		return tx.Note(ctx, store.Event{Kind: "index_extended", Actor: actor, Subject: repo, Detail: detail})
	})
	return r, len(prints), err
}

// extend appends new fingerprints to an index that is still at the given version.
func extend(ctx context.Context, tx *store.Tx, repo string, expected version, prints []Fingerprint) (row, error) {
	now := time.Now().UnixMicro()
	r, err := lockRow(ctx, tx, repo)
	missing := errors.Is(err, sql.ErrNoRows)
	switch {
	case err != nil && !missing:
		return row{}, err
	case r.version != expected:
		return row{}, errStale
	case missing:
		r = row{repo: repo, version: version{generation: int64(random64()>>1 | 1)}, createdAt: now}
		// Chunks are left over if somebody deleted the row by hand.
		if err := deleteIndex(ctx, tx, repo); err != nil {
			return row{}, err
		}
	}
	r.updatedAt = now
	if len(prints) > 0 {
		r.chunks++
		r.fingerprints += int64(len(prints))
		if err := appendChunk(ctx, tx, r, prints); err != nil {
			return row{}, err
		}
	}
	return r, writeRow(ctx, tx, r)
}

// Remove deletes a repo's index, damaged or not.
func (g *Guard) Remove(ctx context.Context, actor, repo string) error {
	return g.exclusively(ctx, func() error {
		return g.write(ctx, func(tx *store.Tx) error {
			r, err := lockRow(ctx, tx, repo)
			if errors.Is(err, sql.ErrNoRows) {
				return ErrNoIndex
			} else if err != nil {
				return err
			}
			if err := deleteIndex(ctx, tx, repo); err != nil {
				return err
			}
			detail := fmt.Sprintf("%d fingerprints", r.fingerprints)
			return tx.Note(ctx, store.Event{Kind: "index_removed", Actor: actor, Subject: repo, Detail: detail})
		})
	})
}

// write changes the store and then loads from it, even after an error: a commit
// may have gone through although its answer was lost.
func (g *Guard) write(ctx context.Context, change func(*store.Tx) error) error {
	err := g.db.Write(ctx, change)
	_, _ = g.refresh(g.life) // a failure is in the view, where it stops every scan
	return err
}

// List returns every index in the store, by repo.
func (g *Guard) List(ctx context.Context) ([]Index, error) {
	rows, err := readRows(ctx, g.db)
	if err != nil {
		return nil, err
	}
	v := g.view.Load()
	indexes := make([]Index, len(rows))
	for i, r := range rows {
		indexes[i] = v.describe(r)
	}
	slices.SortFunc(indexes, func(a, b Index) int { return strings.Compare(a.Repo, b.Repo) })
	return indexes, nil
}

func (v *view) describe(r row) Index {
	index := r.index()
	if have := v.indexes.byRepo[r.repo]; have.damage != nil && have.generation == r.generation {
		index.Damage = have.damage.Error()
	}
	return index
}
