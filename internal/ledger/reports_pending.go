package ledger

import (
	"context"
	"log/slog"
	"time"

	"example.com/tiergate/internal/store"
	"example.com/tiergate/pricing"
)

// Reports is the ledger's read side.
type Reports struct{}

func openReports(context.Context, *store.DB, *slog.Logger, *time.Location, time.Duration) *Reports {
	return &Reports{}
}

func (*Reports) configure(*time.Location, time.Duration) {}

func (*Reports) close() error { return nil }

// A SpendRow is the cost of one group of calls.
type SpendRow struct {
	Keys []string
	Cost pricing.Money
}

func spentSince(ctx context.Context, tx *store.Tx, since time.Time) ([]SpendRow, error) {
	var rows []SpendRow
	var s Subject
	var cost pricing.Money
	err := eachRow(ctx, tx, `SELECT user_name, team, key_id, repo, CAST(SUM(cost) AS BIGINT) FROM calls WHERE started_at >= $1 GROUP BY 1, 2, 3, 4`,
		[]any{since.UnixMicro()}, []any{&s.User, &s.Team, &s.KeyID, &s.Repo, &cost}, func() error {
			rows = append(rows, SpendRow{[]string{s.User, s.Team, s.KeyID, s.Repo}, cost})
			return nil
		})
	return rows, err
}
