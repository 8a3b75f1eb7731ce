package github

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/test/kit/forge"
)

// A rig is the filter for acme/app, in front of a forge.
type rig struct {
	*API
	t       *testing.T
	forge   *forge.Forge
	handler http.Handler
	headers http.Header // of the last request that passed
	refused []string
	outside secret.Outside
}

func newRig(t *testing.T) *rig {
	g := &rig{t: t, forge: forge.New(t)}
	g.API = &API{
		Host:         Public,
		Repositories: []Repository{{"acme", "app", func(branch string) bool { return strings.HasPrefix(branch, "agent/") }}},
		Token:        func(context.Context) (string, error) { return forge.Token, nil },
	}
	g.outside = secret.Outside{
		HostAllowed: func() bool { return false },
		Log: func(e secret.Entry) {
			if !e.Allowed {
				g.refused = append(g.refused, e.Message)
			}
		},
	}
	g.handler = g.Secret().Scopes[0].Filter(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.headers = r.Header.Clone()
		r.Header.Set("Authorization", strings.ReplaceAll(r.Header.Get("Authorization"), g.standIn, forge.Token))
		g.forge.ServeHTTP(w, r)
	}))
	return g
}

// do sends a request with the stand-in, and with headers as names and values.
func (g *rig) do(request, body string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, "https://api.github.com"+path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+g.standIn)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	g.headers, g.refused = nil, nil
	w := httptest.NewRecorder()
	g.handler.ServeHTTP(w, r.WithContext(secret.WithOutside(r.Context(), g.outside)))
	return w
}

func (g *rig) graphQL(text, variables string) *httptest.ResponseRecorder {
	quoted, _ := json.Marshal(text)
	return g.do("POST /graphql", `{"query": `+string(quoted)+`, "variables": {`+variables+`}}`)
}

// sent returns what reached the forge, without usher's own questions.
func (g *rig) sent() string {
	return strings.Join(slices.DeleteFunc(g.forge.Requests(), func(request string) bool {
		return strings.Contains(request, askNode) || strings.Contains(request, askRepository)
	}), "\n")
}

// expect checks that a request was refused for a reason or, with none, passed.
func (g *rig) expect(name string, w *httptest.ResponseRecorder, reason string) {
	g.t.Helper()
	sent := g.sent()
	if reason == "" && (w.Code != http.StatusOK || sent == "") {
		g.t.Errorf("%s did not pass: %d %s", name, w.Code, w.Body)
	}
	if reason != "" && (w.Code != http.StatusForbidden || sent != "" || len(g.refused) != 1 || !strings.Contains(g.refused[0], reason)) {
		g.t.Errorf("%s: status %d, sent %q, logged %q; want a refusal with %q", name, w.Code, sent, g.refused, reason)
	}
}

const (
	app    = `repository(owner: "acme", name: "app")`
	vault  = `repository(owner: "acme", name: "vault")`
	create = `mutation($input: CreatePullRequestInput!) { createPullRequest(input: $input) { pullRequest { url } } }`
	byName = `query($o: String!, $n: String!) { repository(owner: $o, name: $n) { id } }`
)

func input(id, head string) string {
	return `"input": {"repositoryId": "` + id + `", "baseRefName": "main", "headRefName": "` + head + `", "title": "t"}`
}

func TestQueriesStayInTheRepository(t *testing.T) {
	g := newRig(t)
	for _, c := range []struct{ name, query, variables, refusal string }{
		{"a pull request", `{` + app + `{pullRequest(number: 7) {title author {login}}}}`, ``, ""},
		{"a name in variables and another case", byName, `"o": "ACME", "n": "App"`, ""},
		{"a fork's parent by name", `fragment r on Repository {name} {` + app + `{...r parent {...r}}}`, ``, ""},
		{"a pull request by id", `{node(id: "PR_app") {...on PullRequest {title}}}`, ``, ""},
		{"a new pull request", create, input("R_app", "agent/x"), ""},
		{"one with the head's owner", create, input("R_app", "acme:agent/x"), ""},

		{"another repository", `{` + vault + `{id}}`, ``, "not \"acme/vault\""},
		{"the same in variables", byName, `"o": "acme", "n": "vault"`, "acme/vault"},
		{"the same under an alias", `{` + app + `{id} viewer: ` + vault + `{id}}`, ``, "acme/vault"},
		{"the same in a fragment", `{...f} fragment f on Query {...{` + vault + `{id}}}`, ``, "acme/vault"},
		{"the same as a default", `query($n: String = "vault") {repository(owner: "acme", name: $n) {id}}`, `"N": "app"`, "the token is for acme/app"},
		{"an argument twice", `{repository(owner: "acme", name: "app", name: "vault") {id}}`, ``, "twice"},
		{"another's pull request by id", `{node(id: "PR_vault") {...on PullRequest {title}}}`, ``, "of something else"},
		{"an id of nothing", `{node(id: "U_1") {id}}`, ``, "of something else"},
		{"too many ids", `{` + strings.Repeat(`node(id: "PR_app") {id} `, maxLookups+1) + `}`, ``, "limit"},
		{"through the owner", `{` + app + `{owner {repositories {nodes {name}}}}}`, ``, "repositories is not allowed"},
		{"through the viewer", `{viewer {login: email}}`, ``, "email is not allowed"},
		{"through the parent", `fragment r on Repository {pullRequests {totalCount}} {` + app + `{...r parent {...r}}}`, ``, "pullRequests is not allowed"},
		{"through a head", `{` + app + `{pullRequest(number: 7) {headRepository {pullRequest(number: 1) {id}}}}}`, ``, "pullRequest is not allowed"},
		{"a token for cloning", `{` + app + `{tempCloneToken @skip(if: false)}}`, ``, "tempCloneToken"},
		{"an issue among the hits", `{search(type: ISSUE, query: "repo:acme/app") {nodes {...on Issue {body}}}}`, ``, "body is not allowed"},
		{"a merge", `mutation {createPullRequest: mergePullRequest(input: {pullRequestId: "PR_app"}) {__typename}}`, ``, "mergePullRequest is not allowed"},
		{"a setting", `mutation {updateRepository(input: {repositoryId: "R_app"}) {__typename}}`, ``, "updateRepository is not allowed"},
		{"a subscription", `subscription {viewer {login}}`, ``, "not allowed"},
		{"two operations", `query a {viewer {login}} mutation b {mergePullRequest {__typename}}`, ``, "one operation"},
		{"a pull request elsewhere", create, input("R_vault", "agent/x"), "of something else"},
		{"one from another branch", create, input("R_app", "main"), "--allow-push"},
		{"one from a stranger's fork", create, input("R_app", "stranger:agent/x"), "--allow-push"},
		{"one from another repository", create, `"input": {"repositoryId": "R_app", "headRefName": "agent/x", "headRepositoryId": "R_vault"}`, "headRepositoryId"},
		{"an input in the query", `mutation {createPullRequest(input: {repositoryId: "R_vault"}) {__typename}}`, ``, "one variable"},
		{"a fragment in itself", `{...f} fragment f on Query {...f organization}`, ``, "organization is not allowed"},
		{"a missing fragment", `{...f}`, ``, "not defined"},
		{"bad syntax", `{viewer {`, ``, "cannot be read"},
		{"an endless query", `{` + strings.Repeat("__typename ", maxTokens) + `}`, ``, "limit"},
	} {
		g.expect(c.name, g.graphQL(c.query, c.variables), c.refusal)
	}
	g.expect("a batch", g.do("POST /graphql", `[{"query": "{viewer{login}}"}]`), "one JSON query")
}

func TestGitHubGetsOnlyWhatWasChecked(t *testing.T) {
	g := newRig(t)
	for _, body := range []string{
		`{"query": "{vault}", "query": "{viewer{login}}"}`,
		`{"query": "{vault}", "QUERY": "{viewer{login}}", "operationName": "vault"} {"query": "{vault}"}`,
		`{"query": "{...f} fragment f on Query {viewer{login}} fragment f on Query {vault} # vault"}`,
		`{"query": "` + byName + `", "variables": {"o": "acme", "n": "vault", "\u006e": "app"}}`,
		`{"query": "` + create + `", "variables": {"input": {"repositoryId": "R_vault", "RepositoryID": "R_app", "headRefName": "agent/x"}}}`,
	} {
		w := g.do("POST /graphql?query={vault}", body, "X-HTTP-Method-Override", "vault")
		if sent := g.sent(); w.Code != http.StatusOK || sent == "" || strings.Contains(sent, "vault") || g.headers.Get("X-HTTP-Method-Override") != "" {
			t.Errorf("%s\ngave %d %s\nand sent %s", body, w.Code, w.Body, sent)
		}
	}
}

func TestASearchIsHeldToTheRepository(t *testing.T) {
	g := newRig(t)
	for search, refusal := range map[string]string{
		`parser author:@me label:"good first" -label:wip repo:acme/app type:pr`: "",
		`( parser ) repo:acme/app created:>=2024-01-01`:                         "",
		`repo:acme/vault`:                  "acme/vault",
		`author:@me`:                       "may reach beyond",
		`repo:acme/app repo:acme/vault`:    "may reach beyond",
		`repo:acme/app org:acme`:           "may reach beyond",
		`repo:acme/app OR plans`:           "may reach beyond",
		`NOT repo:acme/app`:                "may reach beyond",
		`-repo:acme/app`:                   "may reach beyond",
		`-( repo:acme/app )`:               "may reach beyond",
		`label:"x repo:acme/app y"`:        "may reach beyond",
		`repo:acme/app "x repo:acme/vault`: "may reach beyond",
		"repo:acme/app x\trepo:acme/vault": "may reach beyond",
	} {
		quoted, _ := json.Marshal(search)
		g.expect(search, g.graphQL(`query($q: String!) {search(type: ISSUE, query: $q) {nodes {...on PullRequest {title}}}}`, `"q": `+string(quoted)), refusal)
	}
}

func TestRESTOnlyReadsRunsAndDiffs(t *testing.T) {
	g := newRig(t)
	for request, refusal := range map[string]string{
		"GET /repos/acme/app/actions/runs/5":                         "",
		"GET /repositories/1/actions/runs?page=2":                    "",
		"GET /repositories/2/actions/runs":                           "of something else",
		"GET /repos/acme/vault/actions/runs":                         "acme/vault",
		"GET /repos/acme/app/actions/runs/..%2F..%2F..%2Fvault":      "not allowed",
		"GET /repos/acme/app/actions/runs/..":                        "not allowed",
		"GET /repos/acme/app/actions/workflows/%252e%252e%252fhooks": "not allowed",
		"GET /repos/acme/app":                                        "not allowed",
		"GET /repos/acme/app/pulls/7":                                "not allowed",
		"GET /repos/acme/app/actions/secrets":                        "not allowed",
		"GET /user/repos":                                            "not allowed",
		"GET /graphql":                                               "not allowed",
		"PUT /repos/acme/app/pulls/7/merge":                          "not allowed",
		"DELETE /repos/acme/app/actions/runs/5":                      "not allowed",
		"PATCH /repos/acme/app":                                      "not allowed",
	} {
		g.expect(request, g.do(request, ""), refusal)
	}
	g.expect("a diff", g.do("GET /repos/acme/app/pulls/7", "", "Accept", "application/vnd.github.v3.diff"), "")
}

func TestAPullRequestCanComeFromAnAllowedFork(t *testing.T) {
	g := newRig(t)
	g.Repositories = []Repository{{"acme", "app", func(string) bool { return false }}, {"octo", "app", func(branch string) bool { return branch == "fix" }}}
	g.expect("from the fork", g.graphQL(create, input("R_app", "octo:fix")), "")
	g.expect("from the parent", g.graphQL(create, input("R_app", "fix")), "--allow-push")
}

func TestARequestWithoutTheStandInNeverGetsTheToken(t *testing.T) {
	g := newRig(t)
	g.expect("a closed host", g.do("GET /zen", "", "Authorization", "token other"), "usher allow-host api.github.com")
	g.outside.HostAllowed = func() bool { return true }
	g.expect("another header", g.do("GET /user", "", "Authorization", "", "X-Token", g.standIn), "only in the header")
	basic := &http.Request{Header: http.Header{}}
	basic.SetBasicAuth("x", g.standIn)
	g.expect("Basic", g.do("GET /user", "", "Authorization", basic.Header.Get("Authorization")), "only in the header")
	if w := g.do("GET /zen", "", "Authorization", "token other"); w.Code != http.StatusUnauthorized || g.headers.Get("Authorization") != "token other" {
		t.Errorf("on an open host: %d, with %v", w.Code, g.headers)
	}
}

func TestAMissingTokenIsExplained(t *testing.T) {
	g := newRig(t)
	g.Token = func(context.Context) (string, error) { return "", errors.New("run gh auth login") }
	g.expect("a query", g.graphQL(`{viewer {login}}`, ``), "run gh auth login")
	g.expect("a lookup", g.graphQL(create, input("R_app", "agent/x")), "run gh auth login")
}
