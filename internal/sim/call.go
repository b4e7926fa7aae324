package sim

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxRequestBytes = 96 << 20

// call is one request being served. Only its own goroutine touches it.
type call struct {
	s      *Server
	w      http.ResponseWriter
	r      *http.Request
	key    string
	body   []byte
	record Record
	unpaid int64 // tokens to count against TPM when the call ends
}

// route serves a pattern with everything that API routes share: the record, the key and the error shape.
func (s *Server) route(pattern string, format Format, handle func(*call) *refusal) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		c := &call{s: s, w: w, r: r}
		failed := c.open(format)
		defer c.finish(Cancelled)
		if failed == nil {
			failed = c.authenticate()
		}
		if failed == nil {
			failed = handle(c)
		}
		if failed != nil {
			c.refuse(failed)
		}
	})
}

// open reads the body and records its arrival. Whatever part of it arrived is searched for markers.
func (c *call) open(format Format) *refusal {
	body := bytes.NewBuffer(make([]byte, 0, min(max(c.r.ContentLength, 0), maxRequestBytes)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(c.w, c.r.Body, maxRequestBytes))
	c.body = body.Bytes()
	c.record = Record{
		At: time.Now(), Method: c.r.Method, Path: c.r.URL.Path, Query: c.r.URL.RawQuery, Header: c.r.Header.Clone(),
		Format: format, Contributor: c.s.opts.Subscription, Outcome: Running,
	}
	for _, marker := range c.s.opts.Markers {
		if bytes.Contains(c.body, []byte(marker)) {
			c.record.Markers = append(c.record.Markers, marker)
		}
	}
	c.s.log.open(&c.record, c.body)
	c.w.Header().Set("X-Request-Id", newID("req_"))

	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return &refusal{status: http.StatusRequestEntityTooLarge, code: "payload_too_large", message: "The request is too large."}
	}
	if err != nil {
		return invalid("", "the request body did not arrive whole")
	}
	return nil
}

func (c *call) authenticate() *refusal {
	key, ok := strings.CutPrefix(c.r.Header.Get("Authorization"), "Bearer ")
	if keys := c.s.opts.Keys; !ok || key == "" || len(keys) > 0 && !slices.Contains(keys, key) {
		// What was sent with a bad key was still sent, so the record names its model.
		_, _ = c.parse()
		return &refusal{status: http.StatusUnauthorized, code: "invalid_api_key", message: "Unauthorized"}
	}
	c.key = key
	return nil
}

// parse reads the body as a model request, and notes in the record what it asks for.
func (c *call) parse() (*Request, *refusal) {
	r := &Request{Seq: c.record.Seq, Format: c.record.Format, Header: c.record.Header, Body: c.body}
	if err := r.parse(); err != nil {
		return nil, invalid("", "the request body is not a valid JSON request")
	}
	model, _ := c.s.model(r.Model)
	c.record.Model, c.record.Effort, c.record.Stream = r.Model, r.Effort, r.Stream
	c.record.Contributor = c.record.Contributor || model.Contributor
	c.publish()
	return r, nil
}

func (c *call) inherit(markers []string) {
	for _, marker := range markers {
		if !slices.Contains(c.record.Markers, marker) {
			c.record.Markers = append(slices.Clip(c.record.Markers), marker)
		}
	}
}

func (c *call) publish() {
	_, known := c.s.model(c.record.Model)
	c.s.log.update(c.record, known)
}

// finish closes the record. The first outcome stands.
func (c *call) finish(outcome Outcome) {
	if c.record.Outcome != Running {
		return
	}
	c.record.Outcome = outcome
	c.pay()
	c.publish()
}

func (c *call) pay() {
	c.s.Consume(c.record.Model, 0, c.unpaid)
	c.unpaid = 0
}

func (c *call) refuse(f *refusal) {
	if f.retryAfter > 0 {
		c.w.Header().Set("Retry-After", strconv.Itoa(int((f.retryAfter+time.Second-1)/time.Second)))
	}
	c.record.Status, c.record.Error = f.status, f.message
	c.finish(Refused)
	writeJSON(c.w, f.status, encode(f.body(c.record.Format)))
}

func (c *call) respond(body []byte) {
	c.record.Status = http.StatusOK
	c.finish(Completed)
	writeJSON(c.w, http.StatusOK, body)
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller that has left needs no reply
}

// sleep reports whether the caller is still there after d.
func (c *call) sleep(d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-c.r.Context().Done():
		}
	}
	return c.r.Context().Err() == nil
}
