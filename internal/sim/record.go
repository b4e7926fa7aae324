package sim

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Record is one request as the provider saw it. It exists from the moment that the body has been read, refused
// requests included, and is final before the caller can see the reply's usage.
type Record struct {
	Seq    int         `json:"seq"` // from 1, in order of arrival
	At     time.Time   `json:"at"`
	Method string      `json:"method"`
	Path   string      `json:"path"`
	Query  string      `json:"query,omitempty"`
	Header http.Header `json:"header"`
	Body   []byte      `json:"-"`
	// Markers are those of [Options.Markers] in the body, or in a stored response that it continues or refers to.
	Markers []string `json:"markers"`

	Format Format `json:"format,omitempty"`
	Model  string `json:"model,omitempty"`  // as asked for
	Effort string `json:"effort,omitempty"` // as sent
	Stream bool   `json:"stream"`
	// Contributor says that the content may be trained on: because of the model asked for, the model that
	// answered, or a subscription key.
	Contributor bool `json:"contributor"`

	Status  int     `json:"status"` // 0 if none was sent
	Outcome Outcome `json:"outcome"`
	Error   string  `json:"error,omitempty"` // the message of a refusal
	ReplyID string  `json:"reply_id,omitempty"`
	// Usage, Searches and Cost are those of the whole reply, even if it was cut short or hid its usage.
	Usage    Usage `json:"usage"`
	Searches int   `json:"searches"`
	Cost     int64 `json:"cost_nano_usd"`
}

// Outcome is what became of a request.
type Outcome string

// The outcomes of a request.
const (
	Running   Outcome = "running"
	Completed Outcome = "completed"
	Refused   Outcome = "refused"   // answered with an error status
	Broken    Outcome = "broken"    // dropped or cut by the script
	Cancelled Outcome = "cancelled" // the caller left first
)

// Total sums the finished requests for one model, including those that the record has let go.
type Total struct {
	Requests  int   `json:"requests"`
	Completed int   `json:"completed"`
	Limited   int   `json:"limited"` // answered with 429
	Marked    int   `json:"marked"`  // held a marker
	Usage     Usage `json:"usage"`
	Cost      int64 `json:"cost_nano_usd"`
}

// Received returns the recorded requests, oldest first.
func (s *Server) Received() []Record {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return slices.Clone(s.log.records)
}

// Last returns the newest record, or the zero Record if there is none.
func (s *Server) Last() Record {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if len(s.log.records) == 0 {
		return Record{}
	}
	return s.log.records[len(s.log.records)-1]
}

// Totals returns the sums for each known model that was asked for.
func (s *Server) Totals() map[string]Total {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return maps.Clone(s.log.totals)
}

// InFlight returns the number of requests that are running.
func (s *Server) InFlight() int {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.log.running
}

// Reset forgets the record and the totals. Limits, caches and stored responses stay.
func (s *Server) Reset() {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.log.records, s.log.bodyBytes, s.log.firstBody = nil, 0, s.log.seq+1
	clear(s.log.totals)
}

// maxBodyBytes bounds the bodies in the record. Beyond it the oldest records lose theirs.
const maxBodyBytes = 256 << 20

type recorder struct {
	max      int
	noBodies bool

	mu        sync.Mutex
	records   []Record // consecutive by Seq, ending at seq
	seq       int
	running   int
	bodyBytes int
	firstBody int // the Seq from which records have their bodies
	totals    map[string]Total
}

func newRecorder(opts Options) *recorder {
	return &recorder{max: cmp.Or(opts.MaxRecords, 100_000), noBodies: opts.NoBodies, firstBody: 1, totals: map[string]Total{}}
}

// at returns the record with that Seq, or nil if it has been let go.
func (l *recorder) at(seq int) *Record {
	if i := len(l.records) - 1 - (l.seq - seq); i >= 0 {
		return &l.records[i]
	}
	return nil
}

// open numbers and keeps a new record.
func (l *recorder) open(r *Record, body []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seq++
	l.running++
	r.Seq = l.seq
	l.records = append(l.records, *r)
	if !l.noBodies {
		l.at(r.Seq).Body = body
		l.bodyBytes += len(body)
	}
	for l.bodyBytes > maxBodyBytes || l.firstBody <= l.seq-l.max {
		oldest := l.at(l.firstBody)
		l.bodyBytes -= len(oldest.Body)
		oldest.Body = nil
		l.firstBody++
	}
	l.records = l.records[max(0, len(l.records)-l.max):]
}

// update replaces a running record. One that has finished is added to its model's total, if the model is known.
func (l *recorder) update(r Record, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if kept := l.at(r.Seq); kept != nil {
		r.Body = kept.Body
		*kept = r
	}
	if r.Outcome == Running {
		return
	}
	l.running--
	if known {
		l.totals[r.Model] = l.totals[r.Model].plus(r)
	}
}

func (t Total) plus(r Record) Total {
	t.Requests++
	if r.Outcome == Completed {
		t.Completed++
	}
	if r.Status == http.StatusTooManyRequests {
		t.Limited++
	}
	if len(r.Markers) > 0 {
		t.Marked++
	}
	t.Usage.Input += r.Usage.Input
	t.Usage.Cached += r.Usage.Cached
	t.Usage.Output += r.Usage.Output
	t.Usage.Reasoning += r.Usage.Reasoning
	t.Cost += r.Cost
	return t
}
