package egress

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/policy"
)

// A memConn reads from a text and keeps what is written.
type memConn struct {
	net.Conn
	in  io.Reader
	out strings.Builder
}

func (c *memConn) Read(b []byte) (int, error)      { return c.in.Read(b) }
func (c *memConn) Write(b []byte) (int, error)     { return c.out.Write(b) }
func (c *memConn) SetReadDeadline(time.Time) error { return nil }
func (c *memConn) Close() error                    { return nil }

func checkTarget(t *testing.T, to target) {
	t.Helper()
	if name, err := policy.NormalHost(to.host); err != nil || name != to.host || to.port < 1 || to.port > 65535 {
		t.Fatalf("%#v is not normalised", to)
	}
}

// Whatever a client sends, an upstream proxy gets one request, for the checked host.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		connectTo("a.example:443"), connectTo("[::1]:80"), getOf("http://member@A.example.:8080/x?y#z"), getOf("http://bücher.example"),
		"POST http://a.example/ HTTP/1.1\r\nContent-Length: 2\r\nConnection: Content-Length\r\n\r\nhi" + getOf("http://b.example/"),
		"POST http://a.example/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\nTrailer: X\r\n\r\n2\r\nhi\r\n0\r\nX: 1\r\n\r\n",
		"POST http://a.example/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		client := newBufConn(&memConn{in: strings.NewReader(input)})
		client.expectHead(patience)
		req, to, refusal := readRequest(client)
		if refusal != nil {
			lacks(t, refusal.Error(), "\r", "\n")
			return
		}
		if checkTarget(t, to); !to.plain {
			return
		}
		server := new(memConn)
		x := newExchange(client, req)
		x.server, x.serverConn = newBufConn(server), &serverConn{proxy: &Proxy{clients: newGroup(nil)}, target: to, via: new(upstreamProxy)}
		if x.sendRequest(); <-x.sent != nil {
			return
		}
		r := bufio.NewReader(strings.NewReader(server.out.String()))
		sent, err := http.ReadRequest(r)
		if err != nil {
			t.Fatalf("%q: %v", server.out.String(), err)
		}
		got := must(urlTarget(sent.URL))
		equal(t, got.String(), to.String())
		if _, err := io.ReadAll(sent.Body); err == nil {
			equal(t, string(must(io.ReadAll(r))), "")
		}
	})
}

func FuzzSOCKS(f *testing.F) {
	for _, host := range []string{"a.example", "10.0.0.5", "::ffff:10.0.0.5", "2001:db8::1", "", "[::1]", "a\x00b"} {
		f.Add(socksTo(host))
	}
	f.Fuzz(func(t *testing.T, input string) {
		r := bufio.NewReader(strings.NewReader(input))
		if !readSOCKSGreeting(r) {
			return
		}
		if to, code := readSOCKSRequest(r); code == socksOK {
			checkTarget(t, to)
		}
	})
}

func FuzzRedactor(f *testing.F) {
	f.Add("a "+realKey+" sk-made "+realKey+"-long "+realKey, uint8(3))
	f.Add("sk-"+realKey[:20]+url.QueryEscape(realKey), uint8(0))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		r := newRedactor([]Key{{StandIn: "<1>", Real: realKey}, {StandIn: "<2>", Real: realKey + "-long"}}, shortestSecret)
		whole := r.text(text)
		lacks(t, whole, realKey)
		var pieces []byte
		for rest := text; rest != ""; {
			n := min(len(rest), int(size)+1)
			pieces, rest = append(pieces, r.next([]byte(rest[:n]), false)...), rest[n:]
		}
		equal(t, string(append(pieces, r.next(nil, true)...)), whole)
	})
}
