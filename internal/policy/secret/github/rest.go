package github

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy/secret"
)

const onlyThis = "the token only opens pull requests, and reads them and workflow runs; do the rest outside"

// readable lists the paths below a repository that can be read.
var readable = []string{
	"pulls/*/comments", "pulls/*/commits", "pulls/*/files", "pulls/*/reviews",
	"actions/runs", "actions/runs/*", "actions/runs/*/jobs", "actions/runs/*/logs", "actions/runs/*/artifacts",
	"actions/runs/*/attempts/*", "actions/runs/*/attempts/*/jobs", "actions/runs/*/attempts/*/logs",
	"actions/jobs/*", "actions/jobs/*/logs",
	"actions/workflows", "actions/workflows/*", "actions/workflows/*/runs",
	"check-runs/*/annotations",
}

// diffTypes are the forms of a pull request itself that can be read. As JSON it
// holds whole records of repositories, which can include a token for cloning.
var diffTypes = []string{
	"application/vnd.github.v3.diff", "application/vnd.github.v3.patch", "application/vnd.github.diff", "application/vnd.github.patch",
}

func (f *filter) checkREST(r *http.Request) (*http.Request, error) {
	out := secret.NewRequest(r, http.MethodGet, r.URL.Path, r.URL.RawQuery, "Accept", "Accept-Encoding", "X-GitHub-Api-Version")
	unlisted := fmt.Errorf("%.10s %.200q is not allowed: %s", r.Method, r.URL.Path, onlyThis)
	_, prefix := f.paths()
	rest, below := strings.CutPrefix(r.URL.Path, prefix+"/")
	if !below || r.Method != http.MethodGet || !plainPath(rest) {
		return nil, unlisted
	}
	switch parts := strings.Split(rest, "/"); {
	case rest == "", rest == "meta": // gh learns the token's scopes and the server's version there
		return out, nil
	case len(parts) > 3 && parts[0] == "repos" && listed(parts[3:], out.Header.Get("Accept")):
		return out, f.checkName(parts[1], parts[2])
	case len(parts) > 2 && parts[0] == "repositories" && listed(parts[2:], out.Header.Get("Accept")):
		return out, f.checkNumber(r, parts[1]) // as in the link to a list's next page
	}
	return nil, unlisted
}

// plainPath reports whether every server splits the path in the same way.
func plainPath(p string) bool {
	return path.Clean("/"+p) == "/"+p && !strings.ContainsAny(p, `%;\?#`)
}

func listed(parts []string, accept string) bool {
	if len(parts) == 2 && parts[0] == "pulls" {
		return isNumber(parts[1]) && slices.Contains(diffTypes, accept)
	}
	return slices.ContainsFunc(readable, func(pattern string) bool {
		matched, _ := path.Match(pattern, strings.Join(parts, "/"))
		return matched
	})
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

func (f *filter) checkName(owner, name string) error {
	if !f.allows(owner, name) {
		return fmt.Errorf("the token is for %s, not %.200q; to read another remote's repository, start the sandbox with --allow-remote NAME", f.names(), owner+"/"+name)
	}
	return nil
}
