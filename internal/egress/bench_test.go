package egress

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"testing"
	"time"

	"github.com/usher/usher/internal/policy"
)

// compare times requests direct and through the proxy in turn, each on a new
// connection, and reports the ratio.
func compare(b *testing.B, handler http.HandlerFunc, rounds int) {
	pol := hostPolicy("127.0.0.1")
	p := must(NewProxy(Config{Policy: func() *policy.Policy { return pol }}))
	defer p.Close()
	l := listen(b)
	go func() { _ = p.Serve(l) }()

	for _, way := range []string{"http", "connect", "https"} {
		b.Run(way, func(b *testing.B) {
			server := httptest.NewUnstartedServer(handler)
			defer server.Close()
			if way == "https" {
				server.StartTLS()
			} else {
				server.Start()
			}
			direct := server.Client().Transport.(*http.Transport)
			direct.DisableKeepAlives = true
			proxied := direct.Clone()
			if way == "connect" {
				proxied.DialContext = tunnelDialer(l.Addr().String())
			} else {
				proxied.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: l.Addr().String()})
			}
			var spent [2]time.Duration
			buf := make([]byte, 256<<10)
			for b.Loop() {
				for range rounds {
					for i, tr := range []*http.Transport{direct, proxied} {
						start := time.Now()
						fetch(b, tr, server.URL, buf)
						spent[i] += time.Since(start)
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(spent[0].Seconds()*1000/float64(b.N), "direct-ms")
			b.ReportMetric(spent[1].Seconds()*1000/float64(b.N), "proxied-ms")
			b.ReportMetric(float64(spent[1])/float64(spent[0]), "x-direct")
		})
	}
}

func tunnelDialer(proxy string) func(context.Context, string, string) (net.Conn, error) {
	return func(_ context.Context, _, addr string) (net.Conn, error) {
		p := newPeer(must(net.Dial("tcp", proxy)).(*net.TCPConn))
		p.say(connectTo(addr))
		p.head()
		return p.TCPConn, nil
	}
}

func fetch(b *testing.B, tr *http.Transport, target string, buf []byte) {
	resp, err := tr.RoundTrip(must(http.NewRequest(http.MethodGet, target, nil)))
	if err != nil {
		b.Fatal(err)
	}
	defer resp.Body.Close()
	// The wrapper keeps io.Discard from reading in small pieces of its own.
	if n := must(io.CopyBuffer(struct{ io.Writer }{io.Discard}, resp.Body, buf)); resp.StatusCode != http.StatusOK || n != resp.ContentLength {
		b.Fatalf("%s, %d bytes", resp.Status, n)
	}
}

func BenchmarkDownload(b *testing.B) {
	block := make([]byte, 1e6)
	for _, megabytes := range []int{200, 2000} {
		b.Run(strconv.Itoa(megabytes)+"MB", func(b *testing.B) {
			compare(b, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Length", strconv.Itoa(megabytes*len(block)))
				for range megabytes {
					_, _ = w.Write(block)
				}
			}, 1)
		})
	}
}

func BenchmarkNewConnections(b *testing.B) {
	for _, count := range []int{500, 5000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) { compare(b, hello, count) })
	}
}

func BenchmarkNewProxy(b *testing.B) {
	b.ReportAllocs()
	cfg := Config{Policy: func() *policy.Policy { return nil }, Env: []string{"HTTPS_PROXY=" + companyURL}}
	for b.Loop() {
		must(NewProxy(cfg)).Close()
	}
}
