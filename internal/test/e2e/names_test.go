//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
)

// startEverywhere returns a company's proxy behind which every host and port is
// a server that speaks first, as a database does. It connects to nothing.
func startEverywhere(t *testing.T) (url string, reached func() string) {
	var mu sync.Mutex
	var hosts []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		hosts = append(hosts, r.Host)
		mu.Unlock()
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\nthis is %s\n", r.Host)
		_, _ = io.Copy(conn, buffered.Reader)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(hosts, " ")
	}
}

func TestAProgramThatIgnoresTheProxyGetsTheSameDecision(t *testing.T) {
	t.Parallel()
	etc := agents.IsolateWithEtc(t)
	if etc == "" {
		return
	}
	// Nothing answers there outside, and the test's network has only loopback.
	kit.NewWorld(t, kit.Self()).Write(etc+"/resolv.conf", "search corp.example\nnameserver 192.0.2.53\noptions ndots:3\n")
	const address = "198.51.100.7"
	for _, backend := range []string{"native", "bwrap"} {
		for _, user := range []kit.User{kit.Self(), kit.Ordinary()} {
			t.Run(backend+"/"+user.Name, func(t *testing.T) {
				w := kit.NewWorld(t, user)
				proxy, reached := startEverywhere(t)
				w.Vars = []string{"HTTPS_PROXY=" + proxy}
				sh := w.Shell("--backend", backend, "--allow-host", "db.example:5432", "--allow-host", "any.example")
				talk := func(host, port string) string {
					return "echo hello | socat -t 30 - TCP:" + net.JoinHostPort(host, port) + " | tr '\\n' ' ' | grep 'this is " + host + ":" + port + " hello'"
				}
				sh.Must("socat TCP-LISTEN:5432,fork 'SYSTEM:echo the one inside' & until socat -u TCP:127.0.0.1:5432 - | grep inside; do sleep 0.01; done")
				sh.Must(talk("db.example", "5432"))
				sh.Must(talk("any.example", "31337"))
				sh.MustNot(talk("db.example", "22"))
				sh.MustNot("getent hosts other.example")
				sh.MustNot(talk(address, "5432"))
				sh.Must("ssh -v -F /dev/null -o BatchMode=yes any.example 2>said & until grep 'this is any.example:22' said; do sleep 0.01; done; kill $!")
				if got := reached(); got != "db.example:5432 any.example:31337 any.example:22" {
					t.Errorf("reached %q", got)
				}
				log := w.Must("log")
				for _, want := range []string{
					"connected to db.example:5432", "refused a connection to db.example:22: no rule allows it",
					"refused a connection to other.example: no rule allows it; to allow it, run: usher allow-host other.example",
				} {
					if !strings.Contains(log, want) || strings.Contains(log, "corp.example") {
						t.Errorf("want %q, and no search domain, in:\n%s", want, log)
					}
				}
				w.Must("allow-host", "--no-save", "other.example", address)
				sh.Must(talk("other.example", "22"))
				sh.Must(talk(address, "5432"))
				w.Must("remove-host", "--no-save", address)
				sh.MustNot(talk(address, "5432"))
			})
		}
	}
}
