package egress

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

const emptyOK = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

func TestEachRequestOnAConnectionIsJudged(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(httpServer(t, hello))
	p := f.send(getOf("http://a.example/1") + "HEAD http://a.example/2 HTTP/1.1\r\n\r\n" + getOf("http://b.example/"))
	contains(t, p.head(), "200")
	equal(t, p.read(5), "hello")
	contains(t, p.head(), "200", "Content-Length: 5")
	contains(t, p.head(), "HTTP/1.1 403", "b.example:80")
	seen := f.drain()
	equal(t, len(seen.events), 3)
	equal(t, len(seen.dials), 1)
}

func TestAnIdleConnectionIsJudgedAgain(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(tcpServer(t, func(p peer) {
		for p.head() != "" {
			p.say(emptyOK)
		}
	}))
	p := f.send(getOf("http://a.example/"))
	contains(t, p.head(), "200")
	f.setRules("a.example", "!"+publicIP)
	p.say(getOf("http://a.example/"))
	contains(t, p.head(), "403")
}

func TestAServerThatDropsIdleConnectionsLosesNoRequest(t *testing.T) {
	for _, farewell := range []string{"", "HTTP/1.1 408 Request Timeout\r\n\r\n"} {
		f := newFixture(t, rules("a.example"))
		f.site(tcpServer(t, func(p peer) {
			p.head()
			p.say(emptyOK)
			p.head()
			p.say(farewell)
		}))
		p := f.send("")
		for _, method := range []string{"GET", "GET", "POST"} {
			p.say(method + " http://a.example/ HTTP/1.1\r\n\r\n")
			contains(t, p.head(), "200")
		}
		equal(t, len(f.drain().events), 3)
	}
}

func TestOnlyEndToEndHeadersAreForwarded(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	heard := make(chan string, 1)
	f.site(tcpServer(t, func(p peer) {
		heard <- p.head() + p.read(2)
		p.say("HTTP/1.1 403 No\r\nContent-Length: 0\r\nX-Usher-Error: forged\r\nKeep-Alive: 5\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\n")
	}))
	head := f.send("POST http://a.example/a%2Fb?q=%zz HTTP/1.1\r\nHost: b.example\r\nProxy-Authorization: x\r\n" +
		"Connection: X-Hop, Content-Length\r\nX-Hop: 1\r\nX-End: 1\r\nTransfer-Encoding : chunked\r\nContent-Length: 2\r\n\r\nhi").head()
	equal(t, <-heard, "POST /a%2Fb?q=%zz HTTP/1.1\r\nContent-Length: 2\r\nHost: a.example\r\nX-End: 1\r\n\r\nhi")
	equal(t, head, "HTTP/1.1 403 No\r\nContent-Length: 0\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\n")
}

func TestBodiesArriveWholeInEveryFraming(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		if r.ContentLength >= 0 {
			w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		} else {
			w.Header().Set("Trailer", "Sum")
		}
		_, _ = w.Write(body)
		w.Header().Set("Sum", r.Trailer.Get("Sum"))
	}))
	client := f.client()
	for _, size := range []int{1, 4096, bufferSize, 3<<20 + 1} {
		body := strings.Repeat("0123456789", size/10+1)[:size]
		sized := must(http.NewRequest(http.MethodPost, "http://a.example/", strings.NewReader(body)))
		sized.Header.Set("Expect", "100-continue")
		equal(t, do(t, client, sized).body == body, true)

		chunked := must(http.NewRequest(http.MethodPost, "http://a.example/", io.MultiReader(strings.NewReader(body))))
		chunked.Trailer = http.Header{"Sum": {"42"}}
		got := do(t, client, chunked)
		equal(t, got.body == body, true)
		equal(t, got.trailer.Get("Sum"), "42")
	}
}

func TestRepliesPassAsTheyCome(t *testing.T) {
	for name, c := range map[string]struct{ proto, first, second, wantFirst, wantSecond string }{
		"sized":      {"1.1", "Content-Length: 6\r\n\r\none", "two", "one", "two"},
		"until EOF":  {"1.1", "\r\none", "two", "one", "two"},
		"chunked":    {"1.1", "Transfer-Encoding: chunked\r\n\r\n3\r\none\r\n", "3\r\ntwo\r\n0\r\n\r\n", "3\r\none\r\n", "3\r\ntwo\r\n0\r\n\r\n"},
		"old client": {"1.0", "Transfer-Encoding: chunked\r\n\r\n3\r\none\r\n", "3\r\ntwo\r\n0\r\n\r\n", "one", "two"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, rules("a.example"))
			proceed := make(chan struct{})
			f.site(tcpServer(t, func(p peer) {
				p.head()
				p.say("HTTP/1.1 200 OK\r\n" + c.first)
				<-proceed
				p.say(c.second)
			}))
			p := f.send("GET http://a.example/ HTTP/" + c.proto + "\r\nConnection: close\r\n\r\n")
			contains(t, p.head(), "200", "Connection: close")
			equal(t, p.read(len(c.wantFirst)), c.wantFirst)
			close(proceed)
			equal(t, p.rest(), c.wantSecond)
		})
	}
}

func TestACutReplyDoesNotLookWhole(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(tcpServer(t, func(p peer) {
		p.head()
		p.say("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n")
	}))
	wantReset(t, f.send("GET http://a.example/ HTTP/1.0\r\n\r\n"))
}

func TestAServerMayAnswerBeforeTheUploadEnds(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(tcpServer(t, func(p peer) {
		p.head()
		p.say("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
		echo(p)
	}))
	p := f.send("PUT http://a.example/ HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n")
	contains(t, p.head(), "413")
	equal(t, p.rest(), "no")
}

func TestAnUpgradeBecomesATunnelOnlyIfTheServerAgrees(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(tcpServer(t, func(p peer) {
		if !strings.Contains(p.head(), "GET /yes HTTP/1.1\r\nConnection: Upgrade\r\nHost: a.example\r\nUpgrade: websocket") {
			p.say(emptyOK)
			return
		}
		p.say("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nfirst")
		echo(p)
	}))
	const upgrade = " HTTP/1.1\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n"
	p := f.send("GET http://a.example/yes" + upgrade)
	contains(t, p.head(), "101", "Upgrade: websocket")
	p.say("second")
	equal(t, p.read(11), "firstsecond")

	p = f.send("GET http://a.example/no" + upgrade + getOf("http://b.example/"))
	contains(t, p.head(), "200")
	contains(t, p.head(), "403")
}

func TestABrokenServerIsABadGateway(t *testing.T) {
	for answer, want := range map[string]string{
		"":                      "without an answer",
		"SSH-2.0-server\r\n":    "not valid HTTP",
		"HTTP/1.1 099 \r\n\r\n": "not valid HTTP",
		"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n": "unasked",
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", maxHead):               "limit of 64 KiB",
	} {
		f := newFixture(t, rules("a.example"))
		f.site(tcpServer(t, func(p peer) {
			p.head()
			p.say(answer)
		}))
		contains(t, f.send(getOf("http://a.example/")).head(), "502", want)
	}
}
