package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/tiergate/internal/sim"
	"example.com/tiergate/internal/store"
	"example.com/tiergate/internal/testenv"
)

// TestScripts runs testdata/script. Besides testscript's own commands, a script has:
//
//	serve [ARG...]                  start a simulator and "tiergate serve ARG...", logging to serve.log;
//	                                set TIERGATE_URL, and TIERGATE_KEY and ADMIN_KEY to the admin key
//	unserve                         stop that gateway; a later serve finds its data
//	reply JSON                      script the simulator's next reply, as a sim.Reply
//	call MODEL PROMPT [HEADER...]   make a Chat call with $TIERGATE_KEY; a PROMPT of @FILE is read from it
//	request METHOD PATH [BODY]      send any request to the gateway with $TIERGATE_KEY
//	capture NAME REGEXP             set a variable to the first group's match in the last output
//	token JSON                      set TIERGATE_KEY to a token with these claims from the issuer at $ISSUER_URL
//	expand FILE                     replace the variables in a file
//	sql STATEMENT                   change the SQLite store of a stopped gateway
//
// call and request print the reply's body, and its status and headers as errors.
// With "!" they expect a status of 400 or more.
func TestScripts(t *testing.T) {
	issuer := testenv.NewIssuer(t)
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"),
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("XDG_CONFIG_HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(env.WorkDir))
			env.Setenv("GIT_CONFIG_NOSYSTEM", "1")
			env.Setenv("TZ", "UTC")
			env.Setenv("ISSUER_URL", issuer.URL)
			env.Setenv("GORACE", "atexit_sleep_ms=0") // or each command takes a second longer
			world := &scriptWorld{provider: sim.New(sim.Options{}), issuer: issuer}
			env.Values[scriptWorldKey{}] = world
			env.Defer(world.stop)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": scriptServe, "unserve": scriptUnserve, "reply": scriptReply, "call": scriptCall,
			"request": scriptRequest, "capture": scriptCapture, "token": scriptToken, "expand": scriptExpand, "sql": scriptSQL,
		},
	})
}

const (
	scriptAdminKey = "an-admin-key-for-scripts-only"
	scriptDataDir  = "gateway-data"
)

type scriptWorldKey struct{}

// A scriptWorld is the servers of one script.
type scriptWorld struct {
	provider *sim.Server
	issuer   *testenv.Issuer
	upstream *httptest.Server
	gateway  *exec.Cmd
	exited   chan struct{}
}

func worldOf(ts *testscript.TestScript) *scriptWorld {
	return ts.Value(scriptWorldKey{}).(*scriptWorld)
}

func (w *scriptWorld) stop() {
	if w.gateway == nil {
		return
	}
	if w.gateway.Process.Signal(os.Interrupt) != nil {
		_ = w.gateway.Process.Kill() // Windows has no signals, or it has ended already
	}
	<-w.exited
	w.upstream.Close()
	w.gateway = nil
}

func scriptServe(ts *testscript.TestScript, _ bool, args []string) {
	w := worldOf(ts)
	w.stop()
	log, err := os.Create(ts.MkAbs("serve.log"))
	ts.Check(err)
	defer log.Close()
	w.upstream, w.exited = httptest.NewServer(w.provider), make(chan struct{})
	cmd := exec.Command("tiergate", append([]string{
		"serve", "--listen", "127.0.0.1:0", "--data-dir", scriptDataDir, "--upstream", w.upstream.URL + "/v1",
	}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.Getenv("WORK"), log, log
	cmd.Env = []string{"META_API_KEY=made-up", "TIERGATE_ADMIN_KEY=" + scriptAdminKey}
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "GORACE", "GOCOVERDIR", "SYSTEMROOT"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	ts.Check(cmd.Start())
	w.gateway = cmd
	go func() {
		_ = cmd.Wait() // the log says why it ended
		close(w.exited)
	}()
	listening := regexp.MustCompile(`listening on (http://\S+)\s`)
	for deadline := time.After(time.Minute); ; {
		if match := listening.FindStringSubmatch(ts.ReadFile(log.Name())); match != nil {
			ts.Setenv("TIERGATE_URL", match[1])
			ts.Setenv("TIERGATE_KEY", scriptAdminKey)
			ts.Setenv("ADMIN_KEY", scriptAdminKey)
			return
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-w.exited:
		case <-deadline:
		}
		ts.Fatalf("the gateway did not start:\n%s", ts.ReadFile(log.Name()))
	}
}

func scriptUnserve(ts *testscript.TestScript, _ bool, _ []string) { worldOf(ts).stop() }

func scriptReply(ts *testscript.TestScript, _ bool, args []string) {
	rules, err := sim.ReadRules(strings.NewReader(`[{"reply":` + strings.Join(args, " ") + `}]`))
	ts.Check(err)
	worldOf(ts).provider.AddRules(rules...)
}

func scriptCall(ts *testscript.TestScript, refused bool, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: call MODEL PROMPT [HEADER...]")
	}
	prompt := args[1]
	if file, ok := strings.CutPrefix(prompt, "@"); ok {
		prompt = ts.ReadFile(file)
	}
	body, err := json.Marshal(map[string]any{"model": args[0], "messages": []map[string]string{{"role": "user", "content": prompt}}})
	ts.Check(err)
	scriptSend(ts, refused, http.MethodPost, "/v1/chat/completions", string(body), args[2:])
}

func scriptRequest(ts *testscript.TestScript, refused bool, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: request METHOD PATH [BODY]")
	}
	scriptSend(ts, refused, args[0], args[1], strings.Join(args[2:], " "), nil)
}

func scriptSend(ts *testscript.TestScript, refused bool, method, path, body string, headers []string) {
	req, err := http.NewRequest(method, ts.Getenv("TIERGATE_URL")+path, strings.NewReader(body))
	ts.Check(err)
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+ts.Getenv("TIERGATE_KEY"))
	req.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		req.Header.Add(name, strings.TrimSpace(value))
	}
	resp, err := http.DefaultClient.Do(req)
	ts.Check(err)
	defer resp.Body.Close()
	fmt.Fprintln(ts.Stderr(), resp.Status)
	for name, values := range resp.Header {
		fmt.Fprintf(ts.Stderr(), "%s: %s\n", name, strings.Join(values, ", "))
	}
	_, err = io.Copy(ts.Stdout(), resp.Body)
	ts.Check(err)
	if refused != (resp.StatusCode >= http.StatusBadRequest) {
		ts.Fatalf("the gateway answered %s", resp.Status)
	}
}

func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) != 2 {
		ts.Fatalf("usage: capture NAME REGEXP")
	}
	pattern, err := regexp.Compile("(?m)" + args[1])
	ts.Check(err)
	match := pattern.FindStringSubmatch(ts.ReadFile("stdout") + ts.ReadFile("stderr"))
	if len(match) < 2 {
		ts.Fatalf("no match for %#q in the last output", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func scriptToken(ts *testscript.TestScript, _ bool, args []string) {
	var claims testenv.Claims
	ts.Check(json.Unmarshal([]byte(strings.Join(args, " ")), &claims))
	ts.Setenv("TIERGATE_KEY", worldOf(ts).issuer.Token(claims))
}

func scriptExpand(ts *testscript.TestScript, _ bool, files []string) {
	for _, file := range files {
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(os.Expand(ts.ReadFile(file), ts.Getenv)), 0o600))
	}
}

func scriptSQL(ts *testscript.TestScript, _ bool, args []string) {
	db, err := sql.Open("sqlite", filepath.Join(ts.Getenv("WORK"), scriptDataDir, store.FileName))
	ts.Check(err)
	defer db.Close()
	_, err = db.Exec(strings.Join(args, " "))
	ts.Check(err)
}
