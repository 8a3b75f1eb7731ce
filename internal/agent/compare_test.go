//go:build linux

package agent_test

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

// Every real value starts with real, so that one search finds them all. A
// provider answers 401 to one that has "revoked" in it.
const realPrefix = "REAL-0123456789-"

// A comparison is one way in which a user has an agent set up. It is run twice,
// alone and under usher, and the providers must receive the same.
type comparison struct {
	name  string
	env   []string
	files map[string]string // in the home, or under /etc; $WORK is the workspace
	args  []string          // the command line, if not the usual headless one
	steps []model.Step      // before the answer

	// want are requests that must arrive, so that two failures cannot agree.
	want []string
	// serve adds handlers to the providers.
	serve func(*trial)
	// check looks at what else each run did.
	check func(*trial)

	onTerminal bool
	noAnswer   bool // the providers do not speak this API
}

// A trial is one of a comparison's two runs.
type trial struct {
	*scene
	internet *model.Internet
	confined bool
	// midTurn searches the sandbox while the agent waits for its model.
	midTurn  func()
	arrivals []model.Arrival
	output   string
}

// An agentTraffic says which requests of an agent are not compared. Each is a
// pattern for the host and path.
type agentTraffic struct {
	// leftOut are made only alone. docs/agents.md lists them.
	leftOut []string
	// untimed are made in the background, so the agent may exit first. They are
	// only required not to be refused.
	untimed []string
}

func compare(t *testing.T, agent string, traffic agentTraffic, table []comparison) {
	t.Parallel()
	etc := agents.IsolateWithEtc(t)
	if etc == "" {
		return
	}
	for _, c := range table {
		t.Run(c.name, func(t *testing.T) {
			alone, confined := c.run(t, agent, etc, false), c.run(t, agent, etc, true)
			want := without(model.Lines(alone.arrivals), slices.Concat(traffic.leftOut, traffic.untimed))
			if diff := gocmp.Diff(want, without(model.Lines(confined.arrivals), traffic.untimed)); diff != "" {
				t.Errorf("the providers received (-alone +under usher):\n%s", diff)
			}
			log := confined.Must("log")
			confined.reject("the log", log, realPrefix, "refused")
			confined.reject("the output", confined.output, realPrefix)
			confined.searchState()
		})
	}
}

func without(lines, patterns []string) []string {
	return slices.DeleteFunc(lines, func(line string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			return regexp.MustCompile("^" + pattern + "$").MatchString(strings.Fields(line)[1])
		})
	})
}

func (c comparison) run(t *testing.T, agent, etc string, confined bool) *trial {
	r := newTrial(t, agent, confined)
	r.Vars = append(r.Vars, c.env...)
	for name, text := range c.files {
		text = strings.ReplaceAll(text, "$WORK", r.Workspace)
		if rest, ok := strings.CutPrefix(name, "/etc/"); ok {
			writeSystemFile(t, filepath.Join(etc, rest), text)
		} else {
			r.Write(filepath.Join(r.Home, name), text)
		}
	}
	if c.serve != nil {
		c.serve(r)
	}
	r.model.Add(append(slices.Clone(c.steps), model.Echo("FINISHED").After(r.midTurn))...)

	args := c.args
	if args == nil {
		args = r.headless("go on")
	}
	cmd := r.Program(agents.Tool(t, args[0]), args[1:]...)
	if confined {
		cmd = r.Command(append([]string{"run", "--name", "compared", "--"}, args...)...)
	}
	if c.onTerminal {
		r.output = r.converse(cmd, "FINISHED")
	} else {
		result := r.Finish(cmd)
		r.output = result.Stdout + result.Stderr
	}
	r.arrivals = r.internet.Take()
	what := map[bool]string{false: "alone", true: "under usher"}[confined]
	if !c.noAnswer {
		r.want("the output "+what, r.output, "FINISHED")
	}
	r.want("what arrived "+what, strings.Join(model.Lines(r.arrivals), "\n"), c.want...)
	if c.check != nil {
		c.check(r)
	}
	return r
}

// newTrial returns a user whose network is the providers' stand-in, behind a
// company's proxy and authority.
func newTrial(t *testing.T, agent string, confined bool) *trial {
	internet := model.StartInternet(t)
	r := &trial{
		scene:    &scene{World: kit.NewWorld(t, kit.Ordinary()), t: t, agent: agent, model: internet.Server},
		internet: internet, confined: confined, midTurn: func() {},
	}
	authority := r.Write(filepath.Join(r.Outside, "company.pem"), internet.Authority)
	r.Vars = append(internet.Env(authority), agents.Path())
	if confined {
		r.Vars = append(r.Vars, "CODEX_CA_CERTIFICATE=") // usher needs it in only one variable
		searched := false
		r.midTurn = sync.OnceFunc(func() {
			out, _ := r.Command("exec", "compared", "--", "sh", "-c", searchFor(realPrefix)).CombinedOutput()
			r.reject("the sandbox", string(out), realPrefix)
			searched = strings.Contains(string(out), "searched")
		})
		t.Cleanup(func() {
			r.midTurn() // waits for a search that is under way
			if !searched {
				t.Error("the sandbox was not searched")
			}
		})
	}
	for _, pattern := range []string{"POST platform.claude.com/v1/oauth/token", "POST auth.openai.com/oauth/token", "POST auth.openai.com/api/accounts/oauth/token"} {
		r.answer(pattern, fmt.Sprintf(`{"access_token":%q,"refresh_token":%q,"expires_in":3600,"scope":"user:inference user:profile"}`, newAccess, realPrefix+"new-refresh"))
	}
	internet.Reject(func(a model.Arrival) bool {
		isModel := strings.HasSuffix(a.Path, "/messages") || strings.HasSuffix(a.Path, "/responses")
		return isModel && strings.Contains(a.Credentials(), "revoked")
	})
	return r
}

const newAccess = "sk-ant-oat01-" + realPrefix + "new-access"

// answer has the providers reply to some requests with this JSON.
func (r *trial) answer(pattern, body string) {
	r.internet.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, body)
	})
}

// arrival returns the last request whose path has this ending.
func (r *trial) arrival(ending string) model.Arrival {
	r.t.Helper()
	for _, a := range slices.Backward(r.arrivals) {
		if strings.HasSuffix(a.Path, ending) {
			return a
		}
	}
	r.t.Fatalf("no request for %s", ending)
	return model.Arrival{}
}

// searchState looks through all that usher and the agent have left on disk.
func (r *trial) searchState() {
	for _, root := range []string{filepath.Join(r.Home, ".local/state/usher"), r.Workspace} {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				r.reject(path, r.Read(path), realPrefix)
			}
			return nil
		})
	}
}

func writeSystemFile(t *testing.T, path, text string) {
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.Remove(path) })
}

// chatGPTToken returns a JWT of a ChatGPT account, whose signature is the secret.
func chatGPTToken(signature string) string {
	const claims = `{"email":"me@example.test","https://api.openai.com/auth":{"chatgpt_plan_type":"business","chatgpt_account_id":"account-1","chatgpt_user_id":"user-1"}}`
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + realPrefix + signature
}

// Such a seat has no proxy, and neither has a base URL on loopback.
func TestASeatWithNoJailRefreshesItsLoginAndKeepsItOutside(t *testing.T) {
	logins := map[string][2]string{
		"claude": {claudeFile, claudeLogin(claudeAccess, 1)},
		"codex":  {codexFile, codexLogin(chatGPTToken("revoked"))},
		"pi":     {piFile, piLogin("anthropic", claudeAccess, 1)},
	}
	forEachAgent(t, func(t *testing.T, s *scene) {
		r := newTrial(t, s.agent, false)
		r.Write(filepath.Join(r.Home, logins[s.agent][0]), logins[s.agent][1])
		serveChatGPT("https://chatgpt.com")(r)
		r.internet.HandleFunc("POST chatgpt.com/backend-api/codex/responses", func(w http.ResponseWriter, request *http.Request) {
			request.Body = io.NopCloser(strings.NewReader(`{"tools":[{"name":"shell"}]}`)) // the model reads no zstd
			r.model.ServeHTTP(w, request)
		})
		r.model.Add(model.Echo("FINISHED"))
		answer, err := r.open(sandbox.Options{Seat: "seat", Unconfined: true}).Turn(t.Context(), agent.Turn{Prompt: "go on"})
		if err != nil || r.model.Last().Key() != newAccess {
			t.Fatalf("got %+v, %v after %q", answer, err, model.Lines(r.internet.Take()))
		}
		r.reject("the answer", answer.Text, realPrefix)
	})
}
