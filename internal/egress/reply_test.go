package egress

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestASecretsValueNeverComesBack(t *testing.T) {
	const refresh = "refresh-token-0123456789"
	s := testSecret()
	s.Known = func() []string { return []string{refresh} }
	eachProtocol(t, func(t *testing.T, http2 bool) {
		f := newSecretFixture(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Echo", realKey)
			switch r.URL.Path {
			case "/pieces":
				for _, c := range realKey {
					fmt.Fprint(w, string(c))
					_ = http.NewResponseController(w).Flush()
				}
			case "/gzip":
				w.Header().Set("Content-Encoding", r.Header.Get("Accept-Encoding"))
				z := gzip.NewWriter(w)
				fmt.Fprint(z, realKey)
				z.Close()
			case "/range":
				http.ServeContent(w, r, "", time.Time{}, strings.NewReader(realKey))
			case "/trailer":
				w.Header().Set("Trailer", "Sum")
				fmt.Fprint(w, refresh)
				w.Header().Set("Sum", realKey)
			case "/brotli":
				w.Header().Set("Content-Encoding", "br")
			}
		}, nil, s)
		client := f.clientVia("http", http2)
		get := func(path string, header ...string) reply {
			got := do(t, client, secretRequest("GET "+path, append(header, "Accept-Encoding", "br, gzip, zstd", "Range", "bytes=0-20")...))
			lacks(t, fmt.Sprint(got), "made-up")
			return got
		}
		for _, path := range []string{"/pieces", "/gzip", "/range", "/trailer"} {
			equal(t, get(path, "Authorization", bearer).body, standIn)
			equal(t, get(path).body, standIn)
		}
		equal(t, get("/trailer").trailer.Get("Sum"), standIn)
		equal(t, get("/brotli").status, http.StatusBadGateway)
	})
}

func TestAStreamFromASecretsHostIsNotHeldBack(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		f := newSecretFixture(t, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			out, flush := io.Writer(w), func() error { return nil }
			if r.URL.Path == "/gzip" {
				w.Header().Set("Content-Encoding", "gzip")
				z := gzip.NewWriter(w)
				out, flush = z, z.Flush
			}
			_ = control.Flush()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); {
				fmt.Fprintf(out, "data: %s\n\n", lines.Text())
				_ = flush()
				_ = control.Flush()
			}
			panic(http.ErrAbortHandler)
		}, nil, testSecret())
		for _, path := range []string{"/plain", "/gzip"} {
			body, say := io.Pipe()
			req := must(http.NewRequest(http.MethodPost, secretURL+path, body))
			req.Header.Set("Authorization", bearer)
			resp, err := f.clientVia("http", http2).Do(req)
			if err != nil {
				t.Fatal(err)
			}
			for said, want := range map[string]string{"one": "one", realKey[:9]: realKey[:9], realKey: standIn} {
				fmt.Fprintln(say, said)
				want = "data: " + want + "\n\n"
				equal(t, string(must(readBytes(resp.Body, len(want)))), want)
			}
			say.Close()
			if _, err := io.ReadAll(resp.Body); err == nil {
				t.Error("a cut reply looks whole")
			}
			resp.Body.Close()
		}
	})
}

func TestAWebSocketGetsTheSecretAndIsRedacted(t *testing.T) {
	const text, ping = 0x1, 0x9
	long := strings.Repeat("x", maxFragment-10)
	f := newSecretFixture(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nEcho: "+realKey+"\r\n\r\n")
		said := must(readBytes(rw, 5))
		_, _ = conn.Write(bytes.Join([][]byte{
			formatFrame(frameFinal|text, said),
			formatFrame(text, []byte(realKey[:10])), formatFrame(frameFinal|ping, []byte(realKey)), formatFrame(frameFinal, []byte(realKey[10:])),
			formatFrame(frameFinal|text, []byte(long+realKey)),
			formatFrame(frameFinal|0x40|text, []byte("compressed")),
		}, nil))
	}, nil, testSecret())
	trust := f.trust()
	trust.ServerName = "example.com"
	conn := tls.Client(f.tunnelTo("example.com:443"), trust)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n",
		"Sec-WebSocket-Extensions: permessage-deflate\r\nAuthorization: "+bearer+"\r\n\r\n")
	p := peer{r: bufio.NewReader(conn)}
	contains(t, p.head(), "101", "Upgrade: websocket", "Echo: "+standIn)
	got := (<-f.heard).Header
	equal(t, got.Get("Authorization")+got.Get("Sec-WebSocket-Extensions"), "Bearer "+realKey)

	fmt.Fprint(conn, "hello")
	var messages []string
	for message := ""; ; {
		first, length, err := readFrameHead(p.r)
		if err != nil {
			break
		}
		payload := p.read(int(length))
		if first&frameControl != 0 {
			messages = append(messages, "ping "+payload)
			continue
		}
		message += payload
		if first&frameFinal != 0 {
			messages, message = append(messages, strings.Replace(message, long, "long ", 1)), ""
		}
	}
	equalList(t, messages, "hello", "ping "+standIn, standIn, "long "+standIn)
}
