package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/tiergate/internal/sim"
	"example.com/tiergate/internal/testenv"
)

// TestAFloodOfTheLargestBodiesStaysUnderOneGiB caps the gateway's memory as a container would, at its default settings.
func TestAFloodOfTheLargestBodiesStaysUnderOneGiB(t *testing.T) {
	const reply = `{"choices":[],"usage":{"prompt_tokens":1,"completion_tokens":1}}`
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, reply)
	}))
	defer provider.Close()
	s := newSite(t, sim.Options{})
	s.upstream = provider.URL + "/v1"
	s.configure(openPolicy + "models: [{id: muse-spark-1.3, tpm: 0}, {id: muse-spark-1.3-contributor, tpm: 0}]\nqueue: {max_wait: 3s}\n")
	gateway := s.start()
	must(t, unix.Prlimit(gateway.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: 1 << 30, Max: 1 << 30}, nil))

	body := []byte(`{"model":"auto","messages":[{"role":"user","content":"` + strings.Repeat(`some text\n`, (80<<20-100)/11) + `"}]}`)
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = packer.Write(body)
	must(t, packer.Close())

	send := func(body io.Reader, headers ...string) int {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, gateway.url+"/v1/chat/completions", body)
		req.Header.Set("Authorization", "Bearer "+siteAdminKey)
		req.Header.Set(headers[0], headers[1])
		response, err := s.client.Do(req)
		if err != nil {
			t.Errorf("neither a reply nor a refusal: %v", err)
			return 0
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		if string(text) != reply && (response.StatusCode != http.StatusTooManyRequests || !bytes.Contains(text, []byte("memory"))) {
			t.Errorf("%s: %s", response.Status, text)
		}
		return response.StatusCode
	}
	kinds := []func() int{
		func() int { return send(bytes.NewReader(body), "X-Tiergate-Repo", privateRepo) },
		func() int { return send(bytes.NewReader(body), "X-Tiergate-Repo", openRepo) },                    // scanned
		func() int { return send(io.MultiReader(bytes.NewReader(body)), "X-Tiergate-Repo", privateRepo) }, // of unknown length
		func() int { return send(bytes.NewReader(packed.Bytes()), "Content-Encoding", "gzip") },
	}
	var flood sync.WaitGroup
	for i := range 48 {
		flood.Go(func() { kinds[i%len(kinds)]() })
	}
	flood.Wait()
	peak, err := testenv.PeakMemory(gateway.PID())
	must(t, err)
	t.Logf("the gateway's peak memory was %d MiB", peak>>20)
	for i, kind := range kinds {
		if status := kind(); status != http.StatusOK {
			t.Errorf("after the flood, a body of kind %d got %d", i, status)
		}
	}
}
