package sim_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/tiergate/internal/sim"
)

// Transport is worth having only if faults look through it as they do over TCP.
func TestFaultsLookTheSameOverTCP(t *testing.T) {
	s := sim.New(sim.Options{})
	server := httptest.NewServer(s)
	defer server.Close()
	for name, transport := range map[string]http.RoundTripper{"tcp": server.Client().Transport, "memory": sim.Transport(s)} {
		for _, c := range []struct {
			reply   sim.Reply
			want    error
			events  int
			outcome sim.Outcome
		}{
			{sim.Reply{Deltas: 5}, nil, 7, sim.Completed},
			{sim.Reply{Deltas: 5, LateUsage: true}, nil, 8, sim.Completed},
			{sim.Reply{Drop: true}, io.EOF, 0, sim.Broken},
			{sim.Reply{Cut: sim.CutClean, After: 2}, nil, 2, sim.Broken},
			{sim.Reply{Cut: sim.CutAbrupt, After: 2}, io.ErrUnexpectedEOF, 2, sim.Broken},
			{sim.Reply{Cut: sim.CutAbrupt, After: -1, Deltas: 5}, io.ErrUnexpectedEOF, 6, sim.Broken},
			{sim.Reply{Status: 503}, nil, 0, sim.Refused},
		} {
			s.Enqueue(c.reply)
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+chat,
				strings.NewReader(ask(chat, standard, "hi", `"stream":true`)))
			req.Header.Set("Authorization", "Bearer key-a")
			var body []byte
			resp, err := transport.RoundTrip(req)
			if err == nil {
				body, err = io.ReadAll(resp.Body)
				resp.Body.Close()
			}
			if events := len((result{body: string(body)}).events()); !errors.Is(err, c.want) || events != c.events {
				t.Errorf("%s, %+v: %d events and %v; want %d and %v", name, c.reply, events, err, c.events, c.want)
			}
			equal(t, "outcome", s.Last().Outcome, c.outcome)
		}
	}
}

func TestFailuresMidway(t *testing.T) {
	eachMode(t, func(t *testing.T, route, stream string) {
		s := sim.New(sim.Options{})
		s.Enqueue(sim.Reply{Cut: sim.CutError, After: 1}, sim.Reply{Cut: sim.CutClean, After: 1})
		r := post(t, s, route, ask(route, standard, "hi", stream))
		if events := r.events(); events == nil {
			equal(t, "status", r.status, 500)
		} else {
			equal(t, "second and last event is an error", len(events) == 2 && strings.Contains(events[1], `"error"`), true)
		}
		r = post(t, s, route, ask(route, standard, "hi", stream))
		equal(t, "cut cleanly", r.status == 200 && r.err == nil && !strings.Contains(r.body, "_tokens_details"), true)
	})
	s := sim.New(sim.Options{})
	s.Enqueue(sim.Reply{Cut: sim.CutFailed, After: 2})
	failed := post(t, s, responses, ask(responses, standard, "hi", `"stream":true`)).events()[2]
	equal(t, "type", at(failed, "type"), "response.failed")
	equal(t, "has usage", at(failed, "response.usage") != "<nil>", true)
}

func TestHugeEvent(t *testing.T) {
	s := sim.New(sim.Options{})
	s.Enqueue(sim.Reply{Text: "end", Pad: 2 << 20})
	first := post(t, s, chat, ask(chat, standard, "hi", `"stream":true`)).events()[0]
	equal(t, "text", len(at(first, "choices.0.delta.content")), 2<<20+3)
}

func TestWaitHoldsAStreamThroughAProxy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, release := sim.New(sim.Options{}), make(chan struct{})
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "sim.test"})
		proxy.Transport = sim.Transport(s)
		s.Enqueue(sim.Reply{After: 1, Wait: release})
		resp, err := send(t.Context(), proxy, "key-a", "POST", messages, ask(messages, standard, "hi", `"stream":true`))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		body := bufio.NewReader(resp.Body)
		line, _ := body.ReadString('\n')
		equal(t, "first line", line, "event: message_start\n")
		time.Sleep(time.Hour)
		equal(t, "outcome while held", s.Last().Outcome, sim.Running)
		close(release)
		rest, _ := io.ReadAll(body)
		equal(t, "finished", strings.Contains(string(rest), "message_stop"), true)
	})
}

func TestLeavingCancelsTheCall(t *testing.T) {
	for _, how := range []string{"cancel before headers", "cancel", "close"} {
		synctest.Test(t, func(t *testing.T) {
			s := sim.New(sim.Options{})
			s.Enqueue(sim.Reply{Latency: time.Minute, Silence: time.Hour})
			patience := 2 * time.Minute
			if how == "cancel before headers" {
				patience = time.Second
			}
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			resp, err := send(ctx, s, "key-a", "POST", chat, ask(chat, standard, "hi", `"stream":true`))
			if how == "cancel" {
				_, err = io.ReadAll(resp.Body)
			}
			if how == "close" {
				resp.Body.Close()
			} else if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s: error %v", how, err)
			}
			synctest.Wait()
			equal(t, how, s.Last().Outcome, sim.Cancelled)
			equal(t, "in flight", s.InFlight(), 0)
		})
	}
}

func TestTransportHoldsBackUnflushedWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var steps []string
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			WroteRequest:         func(httptrace.WroteRequestInfo) { steps = append(steps, "wrote") },
			GotFirstResponseByte: func() { steps = append(steps, "got") },
		})
		start := time.Now()
		resp, err := send(ctx, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "early")
			time.Sleep(time.Second)
		}), "", "GET", "/", "")
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		equal(t, "time to headers", time.Since(start), time.Second)
		equal(t, "trace", slices.Equal(steps, []string{"wrote", "got"}), true)
	})
}
