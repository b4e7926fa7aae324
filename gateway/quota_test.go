package gateway_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/tiergate/internal/api"
)

func TestASubscriptionIsShownAlertsOnceAndResets(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		r.key = r.newKey(api.KeyRequest{User: "user-a", Role: "viewer"})
		resets, weekEnds := time.Now().Add(4*time.Hour), time.Now().Add(48*time.Hour)
		report := func(used float64, resets time.Time) {
			manage[api.QuotaReported](r, http.MethodPost, "/quotas/readings", &api.QuotaReading{
				Tier: "Muse Code Power Usage", AsOf: time.Now(),
				Window: api.QuotaMeter{UsedPercent: used, ResetsAt: resets}, Weekly: api.QuotaMeter{UsedPercent: 20, ResetsAt: weekEnds},
			})
		}
		shown := func() api.Quota { return get[api.Quotas](r, "/quotas").Quotas[0] }
		metrics := func() string { return r.do(http.MethodGet, "/metrics", "").body }
		alerts := func() int { return strings.Count(r.log.String(), "of their Muse Code subscription") }

		report(60, resets)
		equal(t, "plan", shown().Plan+" "+shown().Fee.String(), "power 50")
		equal(t, "runs out, at the pace since the window began", time.Until(*shown().Window.RunsOutAt), 40*time.Minute)
		equal(t, "the week runs out", shown().Weekly.RunsOutAt, nil)
		equal(t, "alerts", alerts(), 0)

		time.Sleep(time.Hour)
		report(80, resets.Add(3*time.Second))
		equal(t, "runs out, at the last hour's pace", time.Until(*shown().Window.RunsOutAt), time.Hour)
		contains(t, metrics(), `tiergate_quota_used_percent{plan="power",window="five_hour"} 80`)
		contains(t, metrics(), `tiergate_quota_low_windows{plan="power",window="five_hour"} 1`)
		r.restart()
		time.Sleep(time.Minute)
		report(85, resets.Add(-4*time.Minute))
		equal(t, "alerts", alerts(), 1)

		time.Sleep(61 * time.Minute)
		stale := shown().Window
		if stale.State != api.QuotaStale || stale.UsedPercent != 85 || stale.RunsOutAt != nil {
			t.Errorf("an old reading is shown as %+v", stale)
		}
		time.Sleep(time.Until(resets))
		if q := shown(); q.Window.State != api.QuotaReset || q.Window.UsedPercent != 0 || q.Window.LastUsedPercent != 85 || q.Weekly.State != api.QuotaStale {
			t.Errorf("after the reset it is shown as %+v", q)
		}
		contains(t, metrics(), `tiergate_quota_windows{plan="power",state="reset",window="five_hour"} 1`)
		equal(t, "a use in the metrics", strings.Contains(metrics(), "tiergate_quota_used_percent{"), false)

		report(104, resets.Add(5*time.Hour))
		equal(t, "alerts", alerts(), 2)
		equal(t, "times ran out", shown().Window.TimesRanOut, 1)
	})
}
