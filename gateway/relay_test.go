package gateway_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/tiergate/internal/sim"
)

func TestTheProviderGetsTheCallersBytesAndFewOfItsHeaders(t *testing.T) {
	const body = `{ "zebra":1.0,"model" : "auto",
	"max_tokens":99,"messages":[{"role":"user","content":[{"type":"text","text":"\ud83d \u00e9 <&>","cache_control":{"type":"ephemeral"}}]}],
	"tools":[{"name":"t","input_schema":{"type":"object","properties":{"z":{},"a":{}}}}] }`
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, rules, sim.Options{AnyField: true})
		r.expect(r.post(messages, body, "X-Api-Key", r.key, repoHeader, privateRepo, "X-Tbh-Contributor-Mode", "on", "Cookie", "c=1",
			"User-Agent", "claude-cli/2", "Anthropic-Beta", "b", "Traceparent", parent, "Session-Id", "s"), onStandard+"repo_proprietary")
		got := r.sim.Last()
		equal(t, "body", string(got.Body), strings.Replace(body, "auto", standard, 1))
		equal(t, "headers passed on", got.Header.Get("Anthropic-Beta")+" "+got.Header.Get("Traceparent"), "b "+parent)
		contains(t, got.Header.Get("User-Agent"), "tiergate/")
		for _, name := range []string{"X-Api-Key", repoHeader, "X-Tbh-Contributor-Mode", "Cookie", "Session-Id"} {
			equal(t, name, got.Header.Get(name), "")
		}
	})
}

// A tap keeps what the provider sent, and passes it on in pieces of three bytes, perhaps compressed.
type tap struct {
	provider http.Handler
	compress bool
	sent     bytes.Buffer
}

func (p *tap) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	inner := req.Clone(req.Context())
	inner.RequestURI = ""
	reply, err := sim.Transport(p.provider).RoundTrip(inner)
	if err != nil {
		panic(err)
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	p.sent.Reset()
	p.sent.Write(text)
	w.Header().Set("Content-Type", reply.Header.Get("Content-Type"))
	if p.compress {
		w.Header().Set("Content-Encoding", "gzip")
		text = []byte(gzipped(string(text)))
	}
	for ; len(text) > 0; text = text[min(3, len(text)):] {
		_, _ = w.Write(text[:min(3, len(text))])
		w.(http.Flusher).Flush()
	}
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	w.Close()
	return packed.String()
}

func TestTheClientGetsTheProvidersBytes(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		for _, compress := range []bool{false, true} {
			provider := &tap{provider: r.sim, compress: compress}
			r.provider = sim.Transport(provider)
			eachMode(func(f format, stream string) {
				r.sim.Enqueue(sim.Reply{Text: "héllo \"wörld\"", LateUsage: true})
				got := r.post(f, f.body(standard, "hello", stream))
				equal(t, "body", got.body, provider.sent.String())
				equal(t, "cost", int64(r.row(got.header).Cost), r.sim.Last().Cost)
			})
		}
	})
}

func TestALongEventIsIntactAndMetered(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		long := strings.Repeat("x", 2<<20)
		for _, f := range formats {
			r.sim.Enqueue(sim.Reply{Text: long, Deltas: 1, Output: 500})
			got := r.post(f, f.body(standard, "hello", `"stream":true`))
			contains(t, got.body, `"`+long+`"`)
			equal(t, "cost", int64(r.row(got.header).Cost), r.sim.Last().Cost)
		}
	})
}

func TestEventsAreNotHeldBackAndSilenceIsFilled(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		for _, f := range formats {
			resume := make(chan struct{})
			r.sim.Enqueue(sim.Reply{After: 1, Wait: resume})
			response, err := r.start(t.Context(), http.MethodPost, string(f), f.body(standard, "hello", `"stream":true`))
			r.must(err)
			began, lines := time.Now(), bufio.NewScanner(response.Body)
			for lines.Scan() && !strings.HasPrefix(lines.Text(), "data:") {
				continue
			}
			equal(t, "wait for the first event", time.Since(began), 0)
			for comments := 0; comments < 60 && lines.Scan(); {
				if lines.Text() == ": keep-alive" {
					comments++
				}
			}
			equal(t, "time for sixty comments", time.Since(began), 15*time.Minute)
			close(resume)
			for lines.Scan() {
				continue
			}
			response.Body.Close()
			equal(t, "outcome", r.row(response.Header).Outcome, "completed")
		}
	})
}

func TestAWriterThatCannotFlushStillGetsTheWholeStream(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		req := httptest.NewRequest(http.MethodPost, string(chat), strings.NewReader(chat.body(standard, "hello", `"stream":true`)))
		req.Header.Set("X-Api-Key", r.key)
		recorder := httptest.NewRecorder()
		r.gateway.ServeHTTP(struct{ http.ResponseWriter }{recorder}, req)
		contains(t, recorder.Body.String(), "data: [DONE]")
	})
}

func TestSuccessIsNeverInvented(t *testing.T) {
	bubble(t, rules+"upstream_timeout: 1m", func(t *testing.T, r *rig) {
		for _, script := range []sim.Reply{{Cut: sim.CutClean}, {Cut: sim.CutAbrupt}, {Silence: time.Hour}} {
			eachMode(func(f format, stream string) {
				script.After = 3
				r.sim.Enqueue(script)
				got := r.post(f, f.body(standard, "hello", stream))
				if stream == `"stream":false` {
					r.expect(got, "502 upstream_unavailable")
				} else {
					events := strings.Split(strings.TrimSpace(got.body), "\n\n")
					contains(t, events[len(events)-1], `"code":"upstream_unavailable"`)
					equal(t, "named an error", strings.HasPrefix(events[len(events)-1], "event: error\n"), f != chat)
				}
				for _, marker := range []string{"[DONE]", "response.completed", "message_stop"} {
					equal(t, "has "+marker, strings.Contains(got.body, marker), false)
				}
				row := r.row(got.header)
				if row.UsageSource != "estimated" || row.Cost <= 0 || row.Attempts != 1 {
					t.Errorf("%s %s %+v: %+v", f, stream, script, row)
				}
			})
		}
	})
}

func TestTheProvidersOwnErrorEventPassesAlone(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		for _, f := range formats {
			for _, cut := range []sim.Cut{sim.CutError, sim.CutFailed} {
				r.sim.Enqueue(sim.Reply{After: 3, Cut: cut})
				got := r.post(f, f.body(standard, "hello", `"stream":true`))
				equal(t, "the gateway added an error", strings.Contains(got.body, "upstream_unavailable"), false)
				equal(t, "outcome", r.row(got.header).Outcome, "upstream_error")
			}
		}
	})
}

func TestAStreamLeftOpenAfterItsEndStillEnds(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		r.sim.Enqueue(sim.Reply{After: -1, Silence: time.Hour})
		got := r.post(responses, responses.body(standard, "hello", `"stream":true`))
		contains(t, got.body, "response.completed")
		row := r.row(got.header)
		equal(t, "row", row.Outcome+" "+row.UsageSource, "completed provider")
		equal(t, "milliseconds until it was settled", row.DurationMS, 2000)
	})
}

func TestAbortedStreamsLeaveNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Room for eight bodies, so that a leak of the pool's memory stops the test at once.
		r := newRig(t, rules+"max_body: 64KiB\nmax_body_memory: 512KiB\nmodels: [{id: muse-spark-1.3, rpm: 0, tpm: 0}]", sim.Options{})
		r.provider = sim.Transport(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			w.Header().Set("Content-Type", "text/event-stream")
			w.(http.Flusher).Flush()
			<-req.Context().Done()
		}))
		body := chat.body(standard, strings.Repeat("x", 60<<10), `"stream":true`)
		abort := func(streams int) (heap uint64, goroutines int) {
			for batch := range streams / 100 {
				ctx, cancel := context.WithCancel(t.Context())
				for range 100 {
					go func() {
						response, err := r.start(ctx, http.MethodPost, string(chat), body)
						if err != nil || response.StatusCode != http.StatusOK {
							t.Errorf("batch %d: %v, %v", batch, response, err)
							return
						}
						<-ctx.Done()
						response.Body.Close()
					}()
				}
				time.Sleep(time.Second)
				cancel()
				synctest.Wait()
			}
			time.Sleep(5 * time.Second)
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC() // the second empties the pools
			runtime.ReadMemStats(&stats)
			return stats.HeapAlloc, runtime.NumGoroutine()
		}
		heapBefore, goroutinesBefore := abort(500)
		heapAfter, goroutinesAfter := abort(10_000)
		if heapAfter > heapBefore+(4<<20) || goroutinesAfter > goroutinesBefore+5 {
			t.Errorf("the heap went from %d to %d bytes, and goroutines from %d to %d", heapBefore, heapAfter, goroutinesBefore, goroutinesAfter)
		}
	})
}
