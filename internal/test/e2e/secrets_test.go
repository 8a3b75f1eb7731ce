//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/forge"
)

// An echo quotes each request's credential, and remembers it.
type echo struct {
	mu   sync.Mutex
	seen []string
}

func (e *echo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	credential := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if _, password, ok := r.BasicAuth(); ok {
		credential = password
	}
	e.mu.Lock()
	e.seen = append(e.seen, r.URL.Path+" "+credential)
	e.mu.Unlock()
	if to := r.URL.Query().Get("to"); to != "" {
		http.Redirect(w, r, to, http.StatusFound)
		return
	}
	fmt.Fprintln(w, credential)
}

// take returns the path and credential of each request since the last call.
func (e *echo) take() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	seen := strings.Join(e.seen, "\n")
	e.seen = nil
	return seen
}

// withEcho starts a TLS server whose authority is named in one variable alone.
func withEcho(t *testing.T, w world) (*echo, string) {
	e := new(echo)
	address, certificate := forge.Serve(t, e)
	w.Vars = append(w.Vars, "TOKEN="+forge.Token, "NODE_EXTRA_CA_CERTS="+w.Write(w.Home+"/company.pem", certificate))
	return e, address
}

func call(url string) string { return `curl -sS -H "Authorization: Bearer $TOKEN" ` + url + "\n" }

func TestClientsUseASecretWithNoSetUpThroughACompanyProxy(t *testing.T) {
	t.Parallel()
	agents.Tool(t, "node")
	if !agents.Isolate(t) {
		return
	}
	const script = `url=https://` + forge.Enterprise + `
		curl -sS --http1.1 -H "Authorization: Bearer $TOKEN" $url/curl
		curl -sS --http2 -u "me:$TOKEN" -w '%{http_version}\n' $url/h2
		git -c "http.extraHeader=Authorization: Bearer $TOKEN" ls-remote $url/git >/dev/null 2>&1 || :
		node -e 'fetch(process.argv[1], {headers: {authorization: process.env.TOKEN}}).then(r => r.text()).then(console.log)' $url/node
		python3 -c 'import os, sys, urllib.request as u; print(u.urlopen(u.Request(sys.argv[1], headers={"Authorization": os.environ["TOKEN"]})).read())' $url/python
		GH_ENTERPRISE_TOKEN=$TOKEN gh api $url/go
		`
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := newWorld(t, user)
		e, address := withEcho(t, w)
		w.Vars = append(w.Vars, agents.Path(), "HTTPS_PROXY="+kit.Proxy(t, address))
		out := w.inside(script+dump, "--secret", "TOKEN="+forge.Enterprise, "--env", "TOK*")
		w.contains(e.take(), "/curl "+forge.Token, "/h2 "+forge.Token, "/git/info/refs "+forge.Token, "/node "+forge.Token, "/python "+forge.Token, "/go token "+forge.Token)
		w.contains(out, "\n2\n", "TOKEN=usher")
		w.lacksToken(out)
	})
}

func TestASecretGoesToItsOwnHostAlone(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		e, address := withEcho(t, w)
		other := new(echo)
		elsewhere := serve(t, remote, other)
		flags := []string{"--secret", "TOKEN=" + address, "--allow-host", elsewhere}

		standIn := w.inside(call("--location-trusted 'https://"+address+"/moved?to=http://"+elsewhere+"/there'"), flags...)
		w.equal(e.take(), "/moved "+forge.Token)
		w.equal(other.take(), "/there "+standIn)
		w.lacksToken(standIn)

		w.contains(w.inside(call("http://"+address), flags...), "never sent over plain HTTP")
		w.contains(w.inside("TOKEN=my-own-token; "+call("https://"+address), flags...), "another credential")
		w.equal(e.take(), "")

		w.refused(call("--pinnedpubkey sha256//"+strings.Repeat("A", 43)+"= https://"+address), flags...)
		log, explained := w.Must("log")+w.Must("log", "--json"), w.Must(append([]string{"explain"}, flags...)...)
		w.contains(log, "sent the secret TOKEN to "+address, `"secret":"TOKEN"`, "pins certificates")
		w.contains(explained, "TOKEN at "+address, "every request")
		w.lacksToken(log + explained + w.Must(append([]string{"explain", "--json"}, flags...)...))
	})
}

func TestSettingsDeclareSecretsAndAProjectOnlyAsks(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		e, address := withEcho(t, w)
		w.Write(w.Home+"/keys/file", "\ufefffrom-the-file-0123456789\r\n")
		w.Write(w.Home+"/print", "echo from-the-command-$(pwd)-0123456789")
		w.Write(w.Home+"/.config/usher/settings.json", strings.ReplaceAll(`{"sandbox": {"secrets": {
			"A": {"hosts": ["HOST"], "env": "TOKEN", "requests": ["GET /a/**"]},
			"B": {"hosts": ["HOST"], "file": "~/keys/file", "onRequest": true},
			"C": {"hosts": ["HOST"], "command": ["sh", "`+w.Home+`/print"], "onRequest": true}
		}}}`, "HOST", address))
		use := func(name, path string) string { return "TOKEN=$" + name + "; " + call("https://"+address+path) }

		out := w.inside(use("A", "/a/x")+use("A", "/b")+`echo "[$B$C]"; cat ~/keys/file || :;`+dump, "--allow-read", w.Home+"/keys", "--env", "TOKEN")
		w.equal(e.take(), "/a/x "+forge.Token)
		w.contains(out, "GET /b is not among the requests that the secret A is for", "[]")
		w.lacksToken(out)
		if strings.Contains(out, "from-the-file") {
			t.Error("the file of a secret that was not asked for can be read")
		}
		w.inside(use("B", "/b"), "--secret", "B")
		w.equal(e.take(), "/b from-the-file-0123456789")

		w.Write(".usher/settings.json", `{"sandbox": {"secrets": ["C"]}}`)
		w.equal(w.inside(`echo "[$C]"`), "[]")
		w.contains(w.Must("trust", "--yes"), "C (usable at "+address+")")
		shell := w.Shell("--allow-host", address)
		shell.Must(strings.TrimSpace(use("C", "/before")))
		w.Must("trust", "--revoke")
		w.contains(shell.Must(strings.TrimSpace(use("C", "/after"))), "taken away")
		shell.End()
		w.equal(e.take(), "/before from-the-command-/-0123456789")

		w.Write(".usher/settings.json", `{"sandbox": {"secrets": {"TOKEN": {"hosts": ["`+address+`"]}}}}`)
		w.notLaunched(nil, "a project cannot choose where a secret goes")
	})
}

func TestASecretThatCannotBeUsedSaysWhyAndNeverItsValue(t *testing.T) {
	t.Parallel()
	w := newWorld(t, kit.Ordinary())
	w.Vars = append(w.Vars, "TOKEN="+forge.Token, "LINES=a\nb")
	check := func(want string, flags ...string) {
		t.Helper()
		r := w.try("true", flags...)
		w.contains(fmt.Sprint(r.Code, " ", r.Stderr), "125 ", want)
		w.lacksToken(r.Stderr)
	}
	for argument, want := range map[string]string{
		"UNSET=a.example":          "the variable UNSET is empty; export it",
		"LINES=a.example":          "several lines",
		"TOKEN=*.example.com":      "wildcard",
		"TOKEN=https://a.example/": `write "a.example"`,
		"TOKEN=":                   "needs hosts",
		"TOKEN":                    "no secret TOKEN is declared",
		"TOKEN=" + forge.Token:     "takes the value from the variable",
		forge.Token + "=a.example": "not its value",
	} {
		check(want, "--secret", argument)
	}
	planted := w.Write("print", "echo x")
	for entry, want := range map[string]string{
		`"` + forge.Token + `"`: "its value does not belong here",
		`{"hosts": ["a.example"], "value": "` + forge.Token + `"}`: `unknown key "value"`,
		`{"hosts": ["*"]}`: "wildcard",
		`{"hosts": []}`:    "from 1 to",
		`{"hosts": ["a.example"], "requests": ["/v1"]}`:                               "is not a request",
		`{"hosts": ["a.example"], "env": "A", "file": "/a"}`:                          "keep one of",
		`{"hosts": ["a.example"], "file": "token"}`:                                   "absolute path",
		`{"hosts": ["a.example"], "file": "~/missing"}`:                               "put the value in that file",
		`{"hosts": ["a.example"], "command": "pass token"}`:                           "must be a list",
		`{"hosts": ["a.example"], "command": ["true"]}`:                               "is empty",
		`{"hosts": ["a.example"], "command": ["sh", "-c", "echo $TOKEN >&2; false"]}`: "run it yourself",
		`{"hosts": ["a.example"], "command": ["sh", "` + planted + `"]}`:              "a sandbox can or could write",
	} {
		check(want, "--settings", w.Write(w.Outside+"/named.json", `{"sandbox": {"secrets": {"KEY": `+entry+`}}}`))
	}
}

func TestVerifyTriesASecretThroughEveryFrontEndAndSendsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, kit.Ordinary())
	e, address := withEcho(t, w)
	out := w.Must("verify", "--secret", "TOKEN="+address)
	w.contains(out, "$TOKEN at "+address)
	w.equal(e.take(), "")
	w.lacksToken(out)
}
