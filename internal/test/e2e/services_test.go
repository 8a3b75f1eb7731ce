//go:build linux

package e2e

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

func TestForwardedPortReachesAServerOutside(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		port := portOf(serve(t, "127.0.0.1", pages{"/": "database"}))
		w.refused("curl -fsS localhost:" + port)
		w.equal(w.inside("curl -fsS localhost:"+port, "--forward", port), "database")
	})
}

func TestPublishedPortReachesADevServerInside(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		installed(t, "/usr/bin/python3")
		// Held on another address, the number cannot be handed out again meanwhile.
		port := portOf(serve(t, remote, pages{}))
		w.Write("index.html", "dev server")
		s := w.open("--publish", port)
		s.can("python3 -m http.server -b 127.0.0.1 " + port + " &")
		kit.Eventually(t, "the page outside", func() bool {
			reply, err := http.Get("http://127.0.0.1:" + port)
			if err != nil {
				return false
			}
			defer reply.Body.Close()
			body, _ := io.ReadAll(reply.Body)
			return string(body) == "dev server"
		})
	})
}

func TestOnlyTheNamedSocketIsReachable(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		for _, name := range []string{"named", "other"} {
			unstarted(t, listen(t, "unix", w.Outside+"/"+name), pages{"/": name}).Start()
		}
		const get = "curl -fsS http://localhost/ --unix-socket ../outside/"
		w.equal(w.inside(get+"named", "--socket", "../outside/named"), "named")
		w.refused(get+"other", "--socket", "../outside/named")
	})
}

func TestDeviceWorksOnlyWhenGranted(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		// In a /dev made for this test, a twin of /dev/zero stands in for a GPU.
		read := func(flags ...string) string {
			machine := []string{"--dev-bind", "/", "/", "--dev", "/dev", "--dev-bind", "/dev/zero", "/dev/gpu/card0"}
			cmd := w.confined("head -c1 /dev/gpu/card0 || echo absent", flags...)
			return w.succeed(w.Finish(w.Program(installed(t, "bwrap"), append(machine, cmd.Args...)...)), "read the device")
		}
		w.equal(read(), "absent")
		w.equal(read("--device", "/dev/gpu"), "\x00")
	})
}

func TestManyLaunchesShareAWorkspace(t *testing.T) {
	t.Parallel()
	w := newWorld(t, kit.Ordinary())
	w.outside(newRepo)
	host := serve(t, remote, pages{"/": "hello"})
	var launches sync.WaitGroup
	for range 50 {
		cmd := w.confined("git config user.name; curl -fsS "+host, "--allow-host", host)
		launches.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil || string(out) != "owner\nhello" {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	launches.Wait()
}
