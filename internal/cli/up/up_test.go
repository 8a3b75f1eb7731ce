package up_test

import (
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

const state = ".local/state/usher"

// bareWorld has no agent CLI on its PATH.
func bareWorld(t *testing.T, user kit.User) *kit.World {
	w := kit.NewWorld(t, user)
	w.Vars = []string{"PATH=" + w.Mkdir(w.Outside, "bin")}
	return w
}

// savedLogin returns a client with the login that up saves for the command line.
func savedLogin(t *testing.T, w *kit.World) hubtest.Client {
	var config struct {
		Active    string
		Instances map[string]struct{ URL, Token string }
	}
	must(t, json.Unmarshal([]byte(w.Read(w.Home, state, "config.json")), &config))
	login := config.Instances[config.Active]
	return hubtest.Client{T: t, URL: login.URL, Token: login.Token}
}

func ask(owner hubtest.Client, pod, question string) {
	owner.Say(pod, question)
	kit.Eventually(owner.T, "the answer to "+question, func() bool {
		return strings.Contains(owner.Do("GET /api/messages/"+pod, "").Body, "stub: "+question)
	})
}

func TestUpGivesAStubSeatAndResumesHoweverItWasStopped(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := bareWorld(t, user)
		links := make(map[string]bool)
		for _, stop := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL, syscall.SIGTERM} {
			up := hubtest.Start(t, w.Command("up", "--listen", "127.0.0.1:0"))
			links[up.Await(linkPattern)] = true
			up.Await("General, with @stub\n")
			owner := savedLogin(t, w)
			pods := owner.Do("GET /api/pods", "")
			if pods.Get("#") != "1" || pods.Get("0.members.#") != "2" || owner.Do("GET /api/machines", "").Get("machines.#") != "1" {
				t.Errorf("want one machine, and one pod with one seat: %s", pods.Body)
			}
			ask(owner, pods.Get("0._id"), "@stub before "+stop.String())
			if r := w.Run("up"); r.Code != 1 || !strings.Contains(r.Stderr, "usher hub link") {
				t.Errorf("a second up: status %d, %s", r.Code, r.Stderr)
			}
			if code := up.Stop(stop); code != 0 && stop != syscall.SIGKILL {
				t.Errorf("exit status %d after %v", code, stop)
			}
		}
		if len(links) != 3 {
			t.Errorf("three runs printed the links %v", links)
		}
	})
}

func TestUpLeavesAMachineOfAnotherServerAlone(t *testing.T) {
	w := bareWorld(t, kit.Self())
	other := hubtest.Start(t, w.Command("hub", "--listen", "127.0.0.1:0", "--open-registration", "--db", hubtest.SQLite(t))).Client()
	w.Vars = append(w.Vars, "COMMONLY_TOKEN="+other.Register("owner").Token)
	w.Must("daemon", "register", "--instance", other.URL)
	before := w.Read(w.Home, state, "daemon/machine.json")
	r := w.Run("up")
	if _, err := os.Stat(w.Home + "/" + state + "/hub"); r.Code != 1 || !strings.Contains(r.Stderr, "registered at "+other.URL) || err == nil {
		t.Errorf("status %d, %s", r.Code, r.Stderr)
	}
	if w.Read(w.Home, state, "daemon/machine.json") != before {
		t.Error("the machine's record changed")
	}
}

func TestUpRecoversWhenItsMachineIsRemoved(t *testing.T) {
	w := bareWorld(t, kit.Self())
	up := hubtest.Start(t, w.Command("up", "--listen", "127.0.0.1:0"))
	up.Await(linkPattern)
	owner := savedLogin(t, w)
	pod := owner.Do("GET /api/pods", "").Get("0._id")
	ask(owner, pod, "@stub before")
	owner.Do("DELETE /api/machines/"+owner.Do("GET /api/machines", "").Get("machines.0.id"), "")
	up.Await("It is registered anew")
	ask(owner, pod, "@stub after")
}

func TestUpNamesWhatIsWrongWithARepository(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	for want, args := range map[string][]string{
		"there is no directory": {"--repo", "missing"}, "is not a git checkout": {"--repo", "."}, "add --repo PATH": {"--allow-push", "usher/*"},
	} {
		if r := w.Run(append([]string{"up"}, args...)...); r.Code == 0 || !strings.Contains(r.Stderr, want) || w.Exists(w.Home, state, "hub") {
			t.Errorf("%v: status %d, %s", args, r.Code, r.Stderr)
		}
	}
}
