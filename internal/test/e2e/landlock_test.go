//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

// inContainer runs a test as each user, where namespaces are refused.
func inContainer(t *testing.T, test func(*testing.T, world)) {
	forEachUser(t, func(t *testing.T, w world) {
		w.Machine = kit.Container
		test(t, w)
	})
}

func TestLandlockIsChosenWhereNamespacesAreRefused(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		secret := w.Write(w.Outside+"/secret", "made up")
		for _, w.Machine = range []kit.Machine{kit.Container, kit.NoMounts} {
			w.contains(w.Must("explain"), "landlock", "TMPDIR")
			w.contains(w.Must("doctor"), "landlock", "TMPDIR")
			w.refused("cat " + secret)
			w.equal(w.inside("cat "+secret, "--allow-read", w.Outside), "made up")
			for _, named := range []string{"native", "bwrap"} {
				if r := w.try("touch ran", "--backend", named); r.Code != 125 || w.Exists("ran") {
					w.T.Errorf("on a %s machine, %s was swapped for another: %+v", w.Machine, named, r)
				}
			}
		}
	})
}

func TestWithNeitherNamespacesNorLandlockNothingStarts(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Machine = kit.Container + "," + kit.NoLandlock
		r, doctor := w.try("touch ran"), w.Run("doctor")
		if r.Code != 125 || w.Exists("ran") || doctor.Code != 1 {
			w.T.Errorf("%+v\n%+v", r, doctor)
		}
		w.contains(r.Stderr, "Linux 6.7", "usher doctor")
		w.contains(doctor.Stdout, "Linux 6.7")
	})
}

func TestWithLandlockGrantsAreLive(t *testing.T) {
	inContainer(t, func(_ *testing.T, w world) {
		sh := w.Shell("--name", "box")
		sh.Must("(while :; do echo x > " + w.Outside + "/f && : > allowed || : > refused; sleep 0.02; done) > /dev/null 2>&1 &")
		sees := func(name string) {
			kit.Eventually(w.T, "a running command is "+name, func() bool { return w.Exists(name) })
		}
		sees("refused")
		w.Must("add-dir", w.Outside)
		sees("allowed")
		w.outside("rm refused")
		w.Must("remove-dir", w.Outside)
		sees("refused")
		sh.MustNot("cat " + w.Outside + "/f")
		w.contains(w.Must("log"), w.Outside+"/f")
	})
}

func TestWithLandlockNamesHoldInsideGrantedTrees(t *testing.T) {
	inContainer(t, func(_ *testing.T, w world) {
		w.outside("git init -q; mkdir sub; echo made-up > sub/.env")
		for _, script := range []string{
			"cat sub/.env", "ln sub/.env copy", "mv sub/.env moved", "ln -s sub/.env link; cat link", "cat /proc/self/cwd/sub/.env",
			"echo {} > .mcp.json", "echo {} > a; mv a .mcp.json", "echo x > .git/hooks/pre-commit", "mv .git old",
		} {
			w.refused(script, "--hide", "**/.env")
		}
		w.equal(w.inside("cat sub/.env"), "made-up")
		w.equal(w.inside("echo 1 > f; git add f; git commit -qm first; git log --format=%s"), "first")
	})
}

func TestWithLandlockAServerInsideIsReachedAndNoOther(t *testing.T) {
	inContainer(t, func(t *testing.T, w world) {
		outside := serve(t, "127.0.0.1", http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) { fmt.Fprint(reply, "outside") }))
		_, port, _ := strings.Cut(outside, ":")
		w.refused("curl -fsS --noproxy '*' http://" + outside)
		w.equal(w.inside("curl -fsS --noproxy '*' http://"+outside, "--forward", port), "outside")
		w.Write("pair.pl", `use IO::Socket::INET;
			$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1) or die $!;
			if (!fork) { print { $server->accept } "inside"; exit }
			print readline(IO::Socket::INET->new("127.0.0.1:" . $server->sockport) or die $!)`)
		w.equal(w.inside("perl pair.pl"), "inside")
		const datagram = `perl -MSocket -e 'socket($s, PF_INET, SOCK_DGRAM, 0) or die $!'`
		w.outside(datagram)
		w.refused(datagram)
	})
}

func TestWithLandlockNoProcessOutlivesUsher(t *testing.T) {
	inContainer(t, func(t *testing.T, w world) {
		const daemon = `setsid sh -c 'trap "" HUP TERM; echo $$ > new; mv new pid; exec sleep 120' > /dev/null 2>&1 & until test -e pid; do sleep 0.01; done; `
		ends := func() {
			pid, err := strconv.Atoi(w.outside("cat pid; rm pid"))
			must(t, err)
			kit.Eventually(t, "the daemon ends", func() bool { return !kit.Alive(pid) })
		}
		w.inside(daemon)
		ends()
		cmd := w.confined(daemon + "sleep 120")
		must(t, cmd.Start())
		kit.Eventually(t, "the daemon starts", func() bool { return w.Exists("pid") })
		must(t, cmd.Process.Kill())
		_ = cmd.Wait()
		ends()
	})
}

func TestWithLandlockOnlyTheSandboxsProcessesShow(t *testing.T) {
	inContainer(t, func(t *testing.T, w world) {
		other := w.Program("sleep", "120")
		must(t, other.Start())
		t.Cleanup(func() { _ = other.Wait() })
		list := fmt.Sprintf(`for p in /proc/[0-9]*; do case $p in */$$ | */%d) cat $p/comm || :; esac; done 2>/dev/null | sort`, other.Process.Pid)
		w.equal(w.outside(list), "sh\nsleep")
		w.equal(w.inside(list), "sh")
	})
}

func TestWithLandlockNpmInstalls(t *testing.T) {
	w := withPinnedTools(t, "npm")
	w.Machine = kit.Container
	w.nodeProject(t)
	w.contains(w.inside("npm install --no-audit --no-fund; npm test", "--allow-registry", "npm"), "42")
}

func TestWithLandlockGoBuilds(t *testing.T) {
	w := asSelf(t, "go")
	w.Machine = kit.Container
	w.Write(w.Home+"/.config/go/telemetry/mode", "off")
	w.Write("go.mod", "module answer\ngo 1.22\n")
	w.Write("main.go", "package main\nfunc main() { println(42) }")
	w.equal(w.inside("go build; ./answer 2>&1", borrowGoCache(t)...), "42")
}
