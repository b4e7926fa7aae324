package gateway_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"example.com/tiergate/config"
	"example.com/tiergate/gateway"
	"example.com/tiergate/internal/api"
	"example.com/tiergate/internal/sim"
)

const (
	adminKey    = "admin-key-of-the-tests"
	providerKey = "provider-key-of-the-tests"

	standard    = "muse-spark-1.3"
	contributor = "muse-spark-1.3-contributor"

	openRepo    = "github.com/acme/oss-tools"
	privateRepo = "github.com/acme/billing"
	blockedRepo = "github.com/acme/vault"

	repoHeader         = "X-Tiergate-Repo"
	conversationHeader = "X-Tiergate-Conversation"
)

// rules is the policy of most tests. It ends inside the list, so that more rules can follow.
const rules = `
policy:
  repos:
    - {match: github.com/acme/oss-*, class: open}
    - {match: github.com/acme/vault, class: blocked}
`

func TestMain(m *testing.M) {
	os.Setenv("META_API_KEY", providerKey)
	os.Setenv("TIERGATE_ADMIN_KEY", adminKey)
	goleak.VerifyTestMain(m)
}

// A rig is the real gateway on real SQLite, between a client and the simulator.
// All three talk in memory, so a rig works in a synctest bubble and opens no socket.
type rig struct {
	t       *testing.T
	sim     *sim.Server
	gateway *gateway.Gateway
	dir     string
	log     lockedBuffer
	key     string // user-a's, a member
	// provider is where calls go: the simulator, unless a test sets another before its first call.
	provider http.RoundTripper
}

// bubble runs a test on a new rig in virtual time.
func bubble(t *testing.T, yaml string, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, yaml, sim.Options{})) })
}

func newRig(t *testing.T, yaml string, options sim.Options) *rig {
	t.Helper()
	r := &rig{t: t, sim: sim.New(options), dir: t.TempDir()}
	r.provider = sim.Transport(r.sim)
	r.writeConfig(yaml)
	r.open()
	t.Cleanup(r.close)
	r.key = r.newKey(api.KeyRequest{User: "user-a"})
	return r
}

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) { return r.provider.RoundTrip(req) }

func (r *rig) writeConfig(yaml string) {
	r.t.Helper()
	text := fmt.Sprintf("data_dir: %q\n%s", r.dir, yaml)
	if !strings.Contains(yaml, "upstreams:") {
		text += "\nupstreams: [{id: meta, base_url: \"http://127.0.0.1:1/v1\"}]\n"
	}
	r.must(os.WriteFile(filepath.Join(r.dir, "tiergate.yaml"), []byte(text), 0o600))
}

func (r *rig) open() {
	r.t.Helper()
	cfg, err := config.Load(config.Source{File: filepath.Join(r.dir, "tiergate.yaml")})
	r.must(err)
	r.gateway, err = gateway.Open(context.Background(), cfg, gateway.WithTransport(r), gateway.WithLogger(slog.New(slog.NewTextHandler(&r.log, nil))))
	r.must(err)
}

func (r *rig) close() { r.must(r.gateway.Close()) }

func (r *rig) restart() {
	r.close()
	r.open()
}

func (r *rig) reload(yaml string) {
	r.t.Helper()
	r.writeConfig(yaml)
	r.must(r.gateway.Reload(context.Background()))
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// start sends a request, by default with user-a's key, and returns once the headers are in.
func (r *rig) start(ctx context.Context, method, path, body string, headers ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://127.0.0.1"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Add(pair[0], pair[1])
	}
	if req.Header["Authorization"] == nil && req.Header["X-Api-Key"] == nil {
		req.Header.Set("Authorization", "Bearer "+r.key)
	}
	return sim.Transport(r.gateway).RoundTrip(req)
}

// A reply is a whole answer from the gateway.
type reply struct {
	status int
	header http.Header
	body   string
}

// do may be called from any goroutine.
func (r *rig) do(method, path, body string, headers ...string) reply {
	r.t.Helper()
	response, err := r.start(context.Background(), method, path, body, headers...)
	if err != nil {
		r.t.Errorf("%s %s: %v", method, path, err)
		return reply{}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Errorf("%s %s: %v", method, path, err)
	}
	return reply{response.StatusCode, response.Header, string(text)}
}

// A format is the path of one of the three APIs.
type format string

const (
	responses format = "/v1/responses"
	chat      format = "/v1/chat/completions"
	messages  format = "/v1/messages"
)

var formats = []format{responses, chat, messages}

// body makes a request. Each extra is a further member, such as `"stream":true`.
func (f format) body(model, prompt string, extras ...string) string {
	text, _ := json.Marshal(prompt)
	content := `"messages":[{"role":"user","content":` + string(text) + `}]`
	if f == responses {
		content = `"input":` + string(text)
	}
	if f == messages && !strings.Contains(strings.Join(extras, ""), "max_tokens") {
		content += `,"max_tokens":4096`
	}
	return `{` + strings.Join(append([]string{`"model":"` + model + `"`, content}, extras...), ",") + `}`
}

func (r *rig) post(f format, body string, headers ...string) reply {
	r.t.Helper()
	return r.do(http.MethodPost, string(f), body, headers...)
}

// ask makes a small Chat call.
func (r *rig) ask(model string, headers ...string) reply {
	r.t.Helper()
	return r.post(chat, chat.body(model, "hello"), headers...)
}

// eachMode runs f for every format, plain and streamed. stream is the member that says which.
func eachMode(f func(f format, stream string)) {
	for _, format := range formats {
		f(format, `"stream":false`)
		f(format, `"stream":true`)
	}
}

// String is "status model reason" for a success, and "status code" for an error.
func (p reply) String() string {
	if p.status == http.StatusOK {
		return fmt.Sprintf("200 %s %s", p.header.Get("X-Tiergate-Model"), p.header.Get("X-Tiergate-Reason"))
	}
	var body struct{ Error struct{ Code string } }
	_ = json.Unmarshal([]byte(p.body), &body)
	return strings.TrimSpace(fmt.Sprintf("%d %s", p.status, body.Error.Code))
}

func (r *rig) expect(got reply, want string) reply {
	r.t.Helper()
	if got.String() != want {
		r.t.Errorf("got %q, want %q; the body is %.300s", got, want, got.body)
	}
	return got
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q is missing from %.600q", want, text)
	}
}

// manage calls the management API as the admin.
func manage[Out, In any](r *rig, method, path string, in *In) (out Out) {
	r.t.Helper()
	var body []byte
	if in != nil {
		body, _ = json.Marshal(in)
	}
	got := r.do(method, api.Prefix+path, string(body), "Authorization", "Bearer "+adminKey, "Content-Type", "application/json")
	if got.status/100 != 2 {
		r.t.Fatalf("%s %s: %d %s", method, path, got.status, got.body)
	}
	r.must(json.Unmarshal([]byte(got.body), &out))
	return out
}

func get[Out any](r *rig, path string) Out {
	r.t.Helper()
	return manage[Out, struct{}](r, http.MethodGet, path, nil)
}

func (r *rig) newKey(request api.KeyRequest) string {
	r.t.Helper()
	return manage[api.NewKey](r, http.MethodPost, "/keys", &request).Secret
}

// rows returns the ledger's newest calls, the newest first.
func (r *rig) rows() []api.Call {
	r.t.Helper()
	return get[api.Calls](r, "/calls?limit=1000").Calls
}

func (r *rig) row(header http.Header) api.Call {
	r.t.Helper()
	return get[api.Call](r, "/calls/"+header.Get("X-Tiergate-Call"))
}

// sent counts the requests that the provider has had.
func (r *rig) sent() int { return len(r.sim.Received()) }

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.buf.Len() > 1<<20 { // long runs need no log
		return len(p), nil
	}
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
