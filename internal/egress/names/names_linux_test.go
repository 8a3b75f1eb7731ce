package names

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/test/kit/agents"
)

// here is the test's own network, which has only loopback.
type here struct{}

func (here) Socket(family, kind, protocol int) (*os.File, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
	return os.NewFile(uintptr(fd), "socket"), err
}
func (here) Listen(int) (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }
func (here) Ended() <-chan struct{}           { return nil }

func TestWithoutNftablesEachPortGetsAListenerAndARefusedNameIsNeverLookedUp(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	layer := policy.Layer{Origin: policy.User}
	layer.Add(policy.Host, "test", "db.example:7001", "*.wild.example")
	rules, err := policy.Resolve(policy.Frame{Workspace: "/work", Home: "/home/user"}, layer)
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	var lookedUp []string
	current := func() *policy.Policy { return rules }
	proxy, err := egress.NewProxy(egress.Config{
		Policy: current,
		Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
			mu.Lock()
			defer mu.Unlock()
			if lookedUp = append(lookedUp, host); host == "missing.wild.example" {
				return nil, nil
			}
			return []netip.Addr{netip.MustParseAddr("93.184.215.14")}, nil
		},
		Dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { fmt.Fprint(far, to.Port()); far.Close() }()
			return near, nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Close()
	s := &Service{Proxy: proxy, Policy: current, Problem: func(error) {}, noRedirect: true}
	defer s.Close()
	server, err := net.ListenPacket("udp", "127.0.0.1:0") // port 53 would need rights
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	go s.answerQueries(s.newNetwork(here{}), server)

	dialer := net.Dialer{Resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", server.LocalAddr().String())
	}}}
	for address, want := range map[string]string{
		"db.example.:7001": "7001", "a.wild.example.:5432": "5432", "db.example.:7002": "", "data.other.example.:5432": "", "missing.wild.example.:5432": "",
	} {
		var got []byte
		conn, err := dialer.Dial("tcp", address)
		if err == nil {
			got, _ = io.ReadAll(conn)
			conn.Close()
		}
		if string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v", address, got, err)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if slices.Contains(lookedUp, "data.other.example") {
		t.Errorf("looked up %q", lookedUp)
	}
}

func TestParseConfig(t *testing.T) {
	for text, want := range map[string]string{
		"": "{127.0.0.1 []}",
		"# a comment\r\nnameserver fe80::1%eth0\r\nnameserver 10.0.0.2\nnameserver 10.0.0.3\nsearch A.example b.example\n": "{10.0.0.2 [a.example b.example]}",
	} {
		if got := fmt.Sprint(ParseConfig(text)); got != want {
			t.Errorf("%q: got %s", text, got)
		}
	}
}
