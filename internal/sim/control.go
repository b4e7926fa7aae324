package sim

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

const maxControlBytes = 16 << 20

// routeControls serves /sim/, through which other processes script the simulator and read its record.
func (s *Server) routeControls() {
	handle := func(pattern string, f func(*http.Request) (object, error)) {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			r.Body = http.MaxBytesReader(w, r.Body, maxControlBytes)
			reply, err := f(r)
			if err != nil {
				writeJSON(w, http.StatusBadRequest, encode(invalid("", "%v", err).body("")))
				return
			}
			writeJSON(w, http.StatusOK, encode(reply))
		})
	}
	handle("GET /sim/received", s.showReceived)
	handle("DELETE /sim/received", func(*http.Request) (object, error) {
		s.Reset()
		return object{}, nil
	})
	handle("GET /sim/totals", func(*http.Request) (object, error) {
		return object{"models": s.Totals(), "in_flight": s.InFlight()}, nil
	})
	handle("POST /sim/script", func(r *http.Request) (object, error) {
		rules, err := ReadRules(r.Body)
		s.AddRules(rules...)
		return object{"added": len(rules)}, err
	})
	handle("DELETE /sim/script", func(*http.Request) (object, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.rules = nil
		return object{}, nil
	})
	handle("PUT /sim/limits/{model}", s.putLimits)
}

// showReceived lists the record without its keys: someone may have pointed a real one here.
func (s *Server) showReceived(r *http.Request) (object, error) {
	type shown struct {
		Record
		Text string `json:"body"`
	}
	var requests []shown
	for _, record := range s.Received() {
		if model := r.URL.Query().Get("model"); model != "" && model != record.Model {
			continue
		}
		record.Header = record.Header.Clone()
		for _, name := range []string{"Authorization", "X-Api-Key"} {
			if record.Header[name] != nil {
				record.Header.Set(name, "[redacted]")
			}
		}
		requests = append(requests, shown{record, string(record.Body)})
	}
	return object{"requests": requests}, nil
}

func (s *Server) putLimits(r *http.Request) (object, error) {
	model := r.PathValue("model")
	if _, ok := s.model(model); !ok {
		return nil, fmt.Errorf("the simulator has no model %q", model)
	}
	var limits Limits
	if err := json.UnmarshalRead(r.Body, &limits, json.RejectUnknownMembers(true)); err != nil {
		return nil, fmt.Errorf(`want {"rpm": N, "tpm": N}: %w`, err)
	}
	if limits.RPM < 0 || limits.TPM < 0 {
		return nil, fmt.Errorf("the limits of %s cannot be negative; 0 means none", model)
	}
	s.SetLimits(model, limits)
	return object{}, nil
}

// ReadRules decodes a JSON list of rules, with durations written like "1.5s". It returns none if any is wrong.
func ReadRules(r io.Reader) ([]Rule, error) {
	durations := json.UnmarshalFunc(func(text []byte, d *time.Duration) (err error) {
		if *d, err = time.ParseDuration(as[string](text)); err != nil {
			return fmt.Errorf(`want a duration like "2s", got %s`, text)
		}
		return nil
	})
	var rules []Rule
	if err := json.UnmarshalRead(r, &rules, json.RejectUnknownMembers(true), json.WithUnmarshalers(durations)); err != nil {
		return nil, fmt.Errorf("a script is a JSON list of rules: %w", err)
	}
	for i, rule := range rules {
		if err := rule.Reply.check(); err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
	}
	return rules, nil
}

func (r Reply) check() error {
	if r.Status != 0 && (r.Status < 400 || r.Status > 599) {
		return fmt.Errorf("status is %d; want 400 to 599", r.Status)
	}
	if !slices.Contains([]Cut{"", CutClean, CutAbrupt, CutError, CutFailed}, r.Cut) {
		return fmt.Errorf("cut is %q; want clean, abrupt, error or failed", r.Cut)
	}
	for _, size := range []struct {
		name       string
		value, max int
	}{
		{"deltas", r.Deltas, 100_000}, {"pad", r.Pad, 64 << 20}, {"searches", r.Searches, 1000}, {"page_opens", r.PageOpens, 1000},
	} {
		if size.value < 0 || size.value > size.max {
			return fmt.Errorf("%s is %d; want 0 to %d", size.name, size.value, size.max)
		}
	}
	return nil
}
