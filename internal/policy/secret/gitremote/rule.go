package gitremote

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/usher/usher/internal/policy"
)

// PushHint stands between a refused push's reason and the pattern that would allow it.
const PushHint = "; to allow it, start the sandbox with --allow-push "

// receive forwards a push if the rule allows all of it, and otherwise none.
func (f *filter) receive(w http.ResponseWriter, r *http.Request) {
	body := io.Reader(r.Body)
	switch encoding := strings.Join(r.Header.Values("Content-Encoding"), ","); encoding {
	case "":
	case "gzip": // the server gets it unpacked, and so reads what was read here
		unpacked, err := gzip.NewReader(body)
		if err != nil {
			f.refuse(w, r, "a push", "it is not valid gzip")
			return
		}
		body = unpacked
	default:
		f.refuse(w, r, "a push", "its Content-Encoding is not gzip")
		return
	}
	var read bytes.Buffer
	p, err := readPush(io.TeeReader(body, &read))
	if err != nil {
		f.refuse(w, r, "a push", err.Error())
		return
	}
	out := f.request(r, http.MethodPost, receivePack, "")
	if len(p.updates) == 0 { // before a large push, git probes with an empty list
		f.send(w, out, strings.NewReader(flushPacket))
		return
	}
	f.judge(r, p)
	refused := slices.IndexFunc(p.updates, func(u update) bool { return u.refusal != "" })
	if refused < 0 {
		f.deliver(w, out, p, io.MultiReader(&read, body))
		return
	}
	first := p.updates[refused]
	for i, u := range p.updates {
		p.updates[i].refusal = cmp.Or(u.refusal, "not pushed, as "+first.ref+" was refused; push it alone")
		if i < maxLogged || i == refused {
			f.logPush(r, false, u, p.updates[i].refusal)
		}
	}
	_, _ = io.Copy(io.Discard, r.Body) // git reads no answer until it has sent everything
	p.reject(w, first)
}

// judge fills in the refusal of each update.
func (f *filter) judge(r *http.Request, p *push) {
	// The default branch can change, so each push asks again.
	links := sync.OnceValues(func() (symrefs, error) { return f.askSymrefs(r, p) })
	for i, u := range p.updates {
		p.updates[i].refusal = f.refusal(p, u, links)
	}
}

func (f *filter) refusal(p *push, u update, links func() (symrefs, error)) string {
	branch, isBranch := strings.CutPrefix(u.ref, heads)
	hint := PushHint + policy.Quote(f.Qualifier+branch)
	switch {
	case strings.HasPrefix(u.ref, "refs/tags/"):
		return "tags cannot be pushed from a sandbox"
	case !isBranch || !validBranch(branch):
		return "only branches can be pushed from a sandbox"
	case u.deletion:
		return "branches cannot be deleted from a sandbox"
	case len(f.Push) == 0:
		return f.Name + " is open for fetching only" + hint
	case !f.Push.Match(branch):
		return "it does not match " + strings.Join(f.Push, " or ") + hint
	case p.signed:
		return "signed pushes are not supported; use --no-signed"
	case strings.Contains(p.capabilities, "push-options"):
		return "push options can merge or change settings; push without -o"
	case slices.Contains(f.Push, branch):
		return ""
	}
	targets, err := links()
	switch {
	case err != nil:
		return "it may be the default branch, as " + err.Error() + hint
	case strings.EqualFold(targets["HEAD"], u.ref): // a server's disk may ignore case
		return "no pattern covers the default branch" + hint
	case targets[u.ref] != "":
		return "on the server it stands for another branch" + hint
	}
	return ""
}
