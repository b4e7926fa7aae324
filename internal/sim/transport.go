package sim

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strconv"
)

const (
	writeBuffer = 4096 // what a handler can write unflushed before the client sees any of it, as in net/http
	inTransit   = 64   // flushes that a client may be behind before the handler blocks
)

// Transport returns a RoundTripper that serves each request with h, in this process and whatever its host.
//
// It behaves like a connection: the reply streams as h flushes it, a client that cancels or closes the body
// cancels h's context, and a handler that panics with [http.ErrAbortHandler] breaks the reply. It blocks only on
// channels, so inside a testing/synctest bubble time moves on. Of an [httptrace.ClientTrace] it calls the hooks
// that say how far a request got.
func Transport(h http.Handler) http.RoundTripper {
	return transport{h}
}

type transport struct{ handler http.Handler }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	client := req.Context()
	if client.Err() != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, context.Cause(client)
	}
	// The handler's context shares the client's end but not its values, as across a network.
	ctx, hangUp := context.WithCancel(context.Background())
	unlink := context.AfterFunc(client, hangUp)
	c := &conn{ctx: ctx, header: http.Header{}, head: make(chan *http.Response, 1), chunks: make(chan []byte, inTransit)}
	trace := traceSending(req)
	go func() {
		defer hangUp()
		defer unlink()
		c.serve(t.handler, inbound(ctx, req))
	}()

	select {
	case <-client.Done():
		return nil, context.Cause(client)
	case resp := <-c.head:
		if client.Err() != nil {
			return nil, context.Cause(client)
		}
		if resp == nil {
			return nil, fmt.Errorf("connection closed before a reply: %w", io.EOF)
		}
		if trace.GotFirstResponseByte != nil {
			trace.GotFirstResponseByte()
		}
		resp.Request, resp.Body = req, &replyBody{conn: c, client: client, hangUp: hangUp}
		return resp, nil
	}
}

func traceSending(req *http.Request) *httptrace.ClientTrace {
	trace := httptrace.ContextClientTrace(req.Context())
	if trace == nil {
		return &httptrace.ClientTrace{}
	}
	if trace.GetConn != nil {
		trace.GetConn(req.URL.Host)
	}
	if trace.GotConn != nil {
		trace.GotConn(httptrace.GotConnInfo{})
	}
	if trace.WroteHeaders != nil {
		trace.WroteHeaders()
	}
	if trace.WroteRequest != nil {
		trace.WroteRequest(httptrace.WroteRequestInfo{})
	}
	return trace
}

// inbound returns a client's request as a server would see it.
func inbound(ctx context.Context, req *http.Request) *http.Request {
	in := req.Clone(ctx)
	in.RequestURI, in.RemoteAddr = req.URL.RequestURI(), "127.0.0.1:1"
	if in.Host == "" {
		in.Host = req.URL.Host
	}
	in.URL.Scheme, in.URL.Host, in.GetBody = "", "", nil
	switch {
	case in.Body == nil:
		in.Body = http.NoBody
	case in.Body != http.NoBody && in.ContentLength == 0:
		in.ContentLength = -1
	}
	return in
}

// conn is the handler's end of one exchange.
type conn struct {
	ctx      context.Context
	header   http.Header
	resp     *http.Response // set once the status is known
	sentHead bool
	pending  []byte

	head   chan *http.Response // closed without a value if the handler aborts first
	chunks chan []byte
	err    error // how the body ends; set before chunks is closed
}

func (c *conn) serve(h http.Handler, req *http.Request) {
	body := req.Body
	defer func() {
		_ = body.Close()
		close(c.head)
		close(c.chunks)
		if v := recover(); v != nil && v != any(http.ErrAbortHandler) {
			panic(v)
		}
	}()
	c.err = io.ErrUnexpectedEOF
	h.ServeHTTP(c, req)
	if c.FlushError() == nil {
		c.err = io.EOF
	}
}

func (c *conn) Header() http.Header { return c.header }

func (c *conn) WriteHeader(status int) {
	if c.resp != nil {
		return
	}
	length, err := strconv.ParseInt(c.header.Get("Content-Length"), 10, 64)
	if err != nil {
		length = -1
	}
	c.resp = &http.Response{
		Status: strconv.Itoa(status) + " " + http.StatusText(status), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: c.header.Clone(), ContentLength: length,
	}
}

func (c *conn) Write(p []byte) (int, error) {
	c.WriteHeader(http.StatusOK)
	if c.pending = append(c.pending, p...); len(c.pending) > writeBuffer {
		if err := c.FlushError(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (c *conn) Flush() { _ = c.FlushError() }

// FlushError is what [http.ResponseController] prefers to Flush.
func (c *conn) FlushError() error {
	c.WriteHeader(http.StatusOK)
	if !c.sentHead {
		c.sentHead = true
		c.head <- c.resp
	}
	chunk := c.pending
	c.pending = nil
	if len(chunk) == 0 || c.ctx.Err() != nil {
		return c.ctx.Err()
	}
	select {
	case c.chunks <- chunk:
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

// replyBody is the client's end.
type replyBody struct {
	conn   *conn
	client context.Context
	hangUp context.CancelFunc
	unread []byte
}

func (b *replyBody) Read(p []byte) (int, error) {
	if len(b.unread) == 0 {
		var open bool
		select {
		case b.unread, open = <-b.conn.chunks:
		case <-b.client.Done():
		}
		if b.client.Err() != nil {
			return 0, context.Cause(b.client)
		}
		if !open {
			return 0, b.conn.err
		}
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *replyBody) Close() error {
	b.hangUp()
	return nil
}
