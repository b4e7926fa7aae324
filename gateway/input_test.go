package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"example.com/tiergate/internal/sim"
)

func TestBadInputIsRefusedAndNothingIsSent(t *testing.T) {
	bubble(t, rules+"max_body: 1MiB", func(t *testing.T, r *rig) {
		const invalid = "400 invalid_request"
		huge := chat.body("auto", strings.Repeat("x", 1<<20))
		for _, tc := range []struct{ body, encoding, want, says string }{
			{`{"model":"auto",`, "", invalid, "not valid JSON"},
			{`{"model":"auto","model":"` + contributor + `"}`, "", invalid, "twice"},
			{`{"model":"auto","Model":"` + contributor + `"}`, "", invalid, "twice"},
			{`{"model":"auto","x":` + strings.Repeat("[", 600) + strings.Repeat("]", 600) + `}`, "", invalid, "512"},
			{`{"model":"auto","background":true}`, "", invalid, "background"},
			{huge, "", "413 request_too_large", "1 MiB"},
			{gzipped(huge), "gzip", "413 request_too_large", "after decompression"},
			{gzipped(huge)[:100], "gzip", invalid, "not valid gzip"},
			{"{}", "zstd", invalid, "not valid zstd"},
			{"{}", "br", "415 unsupported_encoding", "gzip or zstd"},
		} {
			for _, f := range formats {
				got := r.expect(r.post(f, tc.body, "Content-Encoding", tc.encoding, repoHeader, privateRepo), tc.want)
				contains(t, got.body, tc.says)
				row := r.row(got.header)
				equal(t, "row", row.Outcome+" "+row.Repo+" "+row.Cost.String(), "refused "+privateRepo+" 0")
			}
		}
		for _, path := range []string{"/v1/embeddings", "/v1/files", "/v1/responses/compact", "/v1/v1/messages", "/muse-code/search"} {
			r.expect(r.post(format(path), chat.body("auto", "hello")), "404 not_found")
		}
		equal(t, "requests sent", r.sent(), 0)
	})
}

func TestACompressedBodyGetsTheSameDecision(t *testing.T) {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	body := chat.body("auto", strings.Repeat("long enough to outgrow the first buffer ", 9000))
	packed := map[string]string{"identity": body, "gzip": gzipped(body), "ZSTD": string(encoder.EncodeAll([]byte(body), nil))}
	bubble(t, rules, func(t *testing.T, r *rig) {
		r.post(chat, body, repoHeader, openRepo)
		want := string(r.sim.Last().Body)
		for encoding, text := range packed {
			r.expect(r.post(chat, text, "Content-Encoding", encoding, repoHeader, openRepo), onContributor)
			equal(t, encoding+" arrived as the plain body did", string(r.sim.Last().Body) == want, true)
		}
	})
}

func TestAClientThatSendsEverythingFirstStillSeesItsRefusal(t *testing.T) {
	r := newRig(t, rules+"max_body: 1MiB", sim.Options{})
	body := strings.Repeat("x", 32<<20)
	r.expect(r.overSocket("tg_wrong", len(body), body), "401 invalid_api_key")
	r.expect(r.overSocket(r.key, len(body), body), "413 request_too_large")
}

func TestASenderThatStallsIsToldSo(t *testing.T) {
	r := newRig(t, rules+"read_timeout: 1s", sim.Options{})
	contains(t, r.expect(r.overSocket(r.key, 500, `{"model":`), "400 invalid_request").body, "too slowly")
	equal(t, "requests sent", r.sent(), 0)
}

// overSocket writes all of a request to a real server before it reads anything.
func (r *rig) overSocket(key string, length int, body string) reply {
	server := httptest.NewServer(r.gateway)
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	r.must(err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST /v1/messages HTTP/1.1\r\nHost: x\r\nX-Api-Key: %s\r\nContent-Length: %d\r\n\r\n%s", key, length, body)
	r.must(err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	r.must(err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(text)}
}
