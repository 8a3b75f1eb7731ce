package mcpgateway

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit"
)

var withSecret = map[string]string{"WIKI_TOKEN": secret}

// prelude returns the probe server, made to run some shell code first.
func (r *rig) prelude(name, code string, env map[string]string) environment.Server {
	s := r.server(name, env)
	s.Command = []string{"sh", "-c", code + `; exec "$0"`, s.Command[0]}
	return s
}

func TestAServerSharesTheAgentsPathsAndItsDenies(t *testing.T) {
	r := newRig(t)
	r.Write("hidden.txt", "hidden text")
	r.Write(r.Outside+"/file", "outside text")
	r.Write(r.Home+"/file", "home text")
	r.Vars = []string{"OTHER_TOKEN=" + secret}
	r.options.Hide, r.options.Settings = []string{r.Workspace + "/hidden.txt"}, []string{r.Write("policy.json", "{}")}
	r.open(r.server("a", nil), r.server("b", nil))
	a, b := r.connect("a", nil), r.connect("b", nil)

	got := probe(t, a, "echo made >made; echo mine >~/own; echo x >policy.json; cat ~/own hidden.txt ../outside/file ~/file; env")
	wantIn(t, got, "mine")
	wantNotIn(t, got, "hidden text", "outside text", "home text", secret)
	if r.Read("made") != "made\n" || r.Read("policy.json") != "{}" {
		t.Errorf("made: %q, policy: %q", r.Read("made"), r.Read("policy.json"))
	}
	wantNotIn(t, probe(t, b, "cat ~/own"), "mine")
}

func TestASeatsServerWorksInTheSeatsOwnWorkspace(t *testing.T) {
	backends := []string{""}
	if runtime.GOOS == "linux" {
		backends = append(backends, "bwrap")
	}
	for _, backend := range backends {
		t.Run(backend, func(t *testing.T) {
			if _, err := exec.LookPath("bwrap"); err != nil && backend == "bwrap" {
				kit.Unavailable(t, "bubblewrap is not installed")
			}
			r := newRig(t)
			state := r.Home + "/.local/state/usher"
			r.Write(state+"/tokens/seat.json", token)
			r.Workspace, r.options.Seat, r.options.Backend = r.Mkdir(state, "workspaces/seat"), "seat", backend
			r.open(r.server("a", nil), r.server("held", withSecret))
			wantNotIn(t, probe(t, r.connect("a", nil), "echo text >made; grep -c . ../../tokens/seat.json && echo read it"), "read it")
			wantIn(t, r.Read("made"), "text")
			wantIn(t, probe(t, r.connect("held", nil), "test -r "+r.Workspace+"/made || echo apart"), "apart")
		})
	}
}

func TestAServerIsToldItsRoots(t *testing.T) {
	r := newRig(t)
	r.open(r.prelude("a", `printf '%s\n' '{"jsonrpc":"2.0","id":"r","method":"roots/list"}'; read -r a; read -r b; echo "$a$b" >&2; exit`, nil))
	wantIn(t, r.reported(), `{"roots":[{"uri":"file://`+r.Workspace+`"}]}`)
}

func TestAServerOfAReadOnlyAgentCannotWrite(t *testing.T) {
	r := newRig(t)
	r.Write("file", "text")
	r.options.ReadOnly = true
	r.open(r.server("a", nil))
	wantIn(t, probe(t, r.connect("a", nil), "cat file; echo x >made"), "text", "ead-only")
}

func TestAServerWithASecretSeesNothingThatTheAgentCanWrite(t *testing.T) {
	r := newRig(t)
	r.Write("file", "workspace text")
	r.Write(r.Outside+"/file", "added text")
	write(t, r.Workspace+"/bin/planted", "#!/bin/sh\necho planted code")
	r.Vars = []string{"PATH=" + r.Workspace + "/bin:/usr/bin:/bin"}
	r.options.AddDirs = []string{r.Outside}
	r.Write(r.Home+"/.config/usher/mcp/seat/granted.json", fmt.Sprintf(`{"sandbox": {"filesystem": {"allowRead": [%q]}}}`, r.Workspace))
	held, above := r.server("held", withSecret), r.server("above", withSecret)
	held.Args, above.Args = []string{r.Workspace, r.Outside}, []string{r.Root + "/outside/.."}
	r.open(held, above, r.server("plain", nil), r.server("granted", withSecret))

	script := "echo $WIKI_TOKEN; planted; cat " + r.Workspace + "/file " + r.Outside + "/file"
	for _, name := range []string{"held", "above"} {
		got := probe(t, r.connect(name, nil), script)
		wantIn(t, got, secret)
		wantNotIn(t, got, "workspace text", "added text", "planted code")
	}
	wantIn(t, probe(t, r.connect("plain", nil), script), "workspace text", "added text", "planted code")
	wantIn(t, probe(t, r.connect("granted", nil), "echo $WIKI_TOKEN; cat file"), secret, "workspace text")
}

func TestAProgramThatTheAgentCanChangeGetsNoSecret(t *testing.T) {
	r := newRig(t)
	installProbe(r.World, r.Workspace)
	r.Symlink(installProbe(r.World, r.Outside), "link.sh")
	r.open(
		environment.Server{Name: "direct", Command: []string{"./server.sh"}, Env: withSecret},
		environment.Server{Name: "linked", Command: []string{"./link.sh"}, Env: withSecret},
		environment.Server{Name: "script", Command: []string{"sh", "server.sh"}, Env: withSecret},
		environment.Server{Name: "plain", Command: []string{"./server.sh"}},
	)
	if got := r.g.Servers(); len(got) != 1 || got[0].Name != "plain" {
		t.Errorf("got %v", got)
	}
	wantIn(t, r.reported(), "which the agent can write", "mcp/seat/direct.json", "mcp/seat/linked.json", "mcp/seat/script.json")
}

func TestAServerCanReadWhatItsEntryNamesButNoCredentialStore(t *testing.T) {
	r := newRig(t)
	r.Write(r.Home+"/server/package.json", "package text")
	r.Write(r.Home+"/beside", "beside text")
	s := r.server("a", withSecret)
	s.Args = []string{r.Write(r.Home+"/server/dist/main.js", ""), "--data=" + r.Write(r.Outside+"/data", "data text"), r.Write(r.Home+"/.ssh/id", "key text"), r.Home}
	r.open(s)
	got := probe(t, r.connect("a", nil), "cat server/package.json ../outside/data .ssh/id beside; echo x >../outside/data")
	wantIn(t, got, "package text", "data text", "ead-only")
	wantNotIn(t, got, "key text", "beside text")
}

func TestServersFollowLiveGrants(t *testing.T) {
	r := newRig(t)
	r.Write(r.Outside+"/file", "outside text")
	r.open(r.server("plain", nil), r.server("held", withSecret))
	plain, held := r.connect("plain", nil), r.connect("held", nil)
	change := func(remove bool, dir string) {
		if _, err := r.sb.Change(t.Context(), sandbox.Change{Kind: policy.Write, Remove: remove, Targets: []string{dir}, Only: true}); err != nil {
			t.Fatal(err)
		}
	}
	read := func() string { return probe(t, plain, "cat "+r.Outside+"/file") }
	wantIn(t, read(), "No such file")
	change(false, r.Outside)
	wantIn(t, read(), "outside text")
	change(true, r.Outside)
	wantIn(t, read(), "No such file")

	wantIn(t, probe(t, held, "echo alive"), "alive")
	change(false, r.Root+"/servers")
	wantIn(t, probe(t, held, "echo alive"), "which the agent can write")
}

func TestAServerHasLostADirectoryWhenItsRemovalIsConfirmed(t *testing.T) {
	if _, err := os.Stat("/usr/bin/flock"); err != nil {
		kit.Unavailable(t, "this system has no flock program")
	}
	r := newRig(t)
	r.open(r.prelude("a", `test -d `+r.Outside+` && exec 9>`+r.Outside+`/lock && flock 9; export EPILOGUE='sleep 600'`, nil))
	s := r.connect("a", nil)
	lock := flock.New(r.Outside + "/lock")
	defer lock.Close()
	for _, remove := range []bool{false, true} {
		if _, err := r.sb.Change(t.Context(), sandbox.Change{Kind: policy.Write, Remove: remove, Targets: []string{r.Outside}, Only: true}); err != nil {
			t.Fatal(err)
		}
		if !remove {
			wantIn(t, probe(t, s, "echo alive"), "alive")
		}
		if free, err := lock.TryLock(); free != remove || err != nil {
			t.Fatalf("removed: %v, but the lock is free: %v, %v", remove, free, err)
		}
	}
}

func TestBannersAndSlowStartsAreTolerated(t *testing.T) {
	r := newRig(t)
	r.open(r.prelude("a", `echo Starting; echo '{"level": "info"}'; sleep 1; printf 'ready> '`, nil))
	wantIn(t, probe(t, r.connect("a", nil), "echo alive"), "alive")
	if got := r.reported(); got != "" {
		t.Error(got)
	}
}

func TestAServerThatFailsIsReportedWithoutItsSecrets(t *testing.T) {
	r := newRig(t)
	leaky := r.server("leaky", nil)
	leaky.Args = []string{"${COMMONLY_AGENT_TOKEN}"}
	r.open(
		r.prelude("broken", `printf 'bad key \033[2J%s %s\n' "$WIKI_TOKEN" "$SEAT" >&2; exit 3`, map[string]string{"WIKI_TOKEN": secret, "SEAT": "${COMMONLY_AGENT_TOKEN}"}),
		environment.Server{Name: "missing", Command: []string{"no-such-server"}},
		r.server("unset", map[string]string{"A": "${NOWHERE}"}),
		leaky, r.server("good", nil),
	)
	wantIn(t, r.reported(), "broken did not start: it exited with status 3", "bad key", "no-such-server", "NOWHERE is not set", "leaky is not started")
	wantNotIn(t, r.reported(), secret, token, "\x1b")
	if got := r.g.Servers(); len(got) != 1 || got[0].Name != "good" {
		t.Errorf("got %v", got)
	}
}

func TestAServerThatStopsIsReportedAndStartedAgain(t *testing.T) {
	r := newRig(t)
	r.open(r.server("a", nil))
	s := r.connect("a", nil)
	wantIn(t, probe(t, s, "kill -9 $$"), "exited with status 137")
	wantIn(t, probe(t, s, "echo alive"), "alive")
	wantIn(t, r.reported(), "a stopped")
}

func TestAFloodEndsOnlyThatServer(t *testing.T) {
	r := newRig(t)
	r.open(r.prelude("flood", "cat /dev/zero", nil), r.server("good", nil))
	wantIn(t, r.reported(), "limit of 16 MiB")
	wantIn(t, probe(t, r.connect("good", nil), "echo alive"), "alive")
}

func TestClosingEndsAServersWholeTree(t *testing.T) {
	if _, err := os.Stat("/usr/bin/flock"); err != nil {
		kit.Unavailable(t, "this system has no flock program")
	}
	r := newRig(t)
	// The lock is held for as long as any descendant lives.
	r.open(r.prelude("a", `exec 9>lock; flock 9; trap '' TERM HUP; (setsid sleep 600 &); export EPILOGUE='echo >saved; sleep 600'`, nil))
	lock := flock.New(filepath.Join(r.Workspace, "lock"))
	defer lock.Close()
	if free, err := lock.TryLock(); free || err != nil {
		t.Fatalf("the lock is not held: %v\n%s", err, r.reported())
	}
	r.g.Close()
	if free, err := lock.TryLock(); !free {
		t.Errorf("a process is left: %v", err)
	}
}

func TestClientsShareAServerWithoutMixingAnswers(t *testing.T) {
	r := newRig(t)
	r.open(r.server("a", nil))
	var all sync.WaitGroup
	for i := range 8 {
		s := r.connect("a", nil)
		all.Go(func() {
			if got := probe(t, s, fmt.Sprint("echo ", i)); got != fmt.Sprint(i) {
				t.Errorf("client %d got %s", i, got)
			}
		})
	}
	all.Wait()
}

func TestAPinnedShippedEntryRunsAndReachesTheInstance(t *testing.T) {
	if _, err := os.Stat("/usr/bin/curl"); err != nil {
		kit.Unavailable(t, "curl is not installed")
	}
	answer := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "reached ", r.URL.Path, r.Header.Get("K") == token)
	}
	instance, other := httptest.NewServer(http.HandlerFunc(answer)), httptest.NewServer(http.HandlerFunc(answer))
	defer instance.Close()
	defer other.Close()
	r := newRig(t)
	r.sit(instance.URL, token)
	if err := os.Rename(installProbe(r.World, r.Root+"/tools"), r.Root+"/tools/npx"); err != nil {
		t.Fatal(err)
	}
	write(t, r.Root+"/tools/npm", "#!/bin/sh\n"+`echo '{"registry": "https://packages.example/"}'`)
	r.Vars = []string{"PATH=" + r.Root + "/tools:/usr/bin:/bin"}
	pinned := environment.Shipped()
	pinned.Command[2] = "@commonlyai/mcp@1.2.3"
	r.open(pinned)

	s := r.connect(pinned.Name, nil)
	got := probe(t, s, "curl -s -H K:$COMMONLY_AGENT_TOKEN $COMMONLY_API_URL/own; curl -s "+other.URL+"/other; echo $* $COMMONLY_AGENT_TOKEN")
	wantIn(t, got, "reached /owntrue", "-y @commonlyai/mcp@1.2.3", redacted)
	wantNotIn(t, got, "reached /other", token)
	session, _ := r.g.backends[0].session(t.Context())
	if d := session.link.(*process).sb.Policy().CanConnect("packages.example", 443); !d.Allowed {
		t.Errorf("the registry is out of reach: %s", d.Reason)
	}
	if d := r.sb.Policy().CanConnect("packages.example", 443); d.Allowed {
		t.Error("the agent can reach the registry")
	}
	_ = filepath.WalkDir(r.Home, func(path string, _ os.DirEntry, _ error) error {
		if strings.Contains(r.Read(path), token) {
			t.Errorf("the token is in %s", path)
		}
		return nil
	})
}
