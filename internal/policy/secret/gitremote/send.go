package gitremote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/usher/usher/internal/policy/secret"
)

// maxReplay is the largest body that is kept to be sent again. Before a larger
// one, git sends a probe, which finds out whether a login is needed.
const maxReplay = 1 << 20

// send does as git does: it asks for a login only once the server wants one.
// The client never sees that demand, so it never prompts.
func (f *filter) send(w http.ResponseWriter, r *http.Request, body io.Reader) {
	start, err := io.ReadAll(io.LimitReader(body, maxReplay+1))
	if err != nil {
		f.refuse(w, r, "a request", "its body cannot be read: "+err.Error())
		return
	}
	whole := len(start) <= maxReplay
	for renewed := false; ; {
		out, login := r.Clone(r.Context()), f.login.Load()
		secret.SetBody(out, start)
		if !whole {
			out.Body, out.ContentLength = io.NopCloser(io.MultiReader(bytes.NewReader(start), body)), -1
		}
		if login != nil {
			out.SetBasicAuth(login.User, f.standIn)
		}
		reply := &interceptor{ResponseWriter: w, header: http.Header{}}
		f.next.ServeHTTP(reply, out)
		switch {
		case !reply.held:
			return
		case reply.status != http.StatusUnauthorized:
			if !whole || !f.followSuffix(r, reply.header.Get("Location")) {
				f.refuse(w, r, "a request", f.describeMove(r, reply.header.Get("Location")))
				return
			}
		case renewed || !whole:
			f.refuse(w, r, "a request", f.Address.Host+" did not accept your login; run git fetch "+f.Name+" outside to renew it")
			return
		default:
			if err := f.renew(r.Context(), login); err != nil {
				f.refuse(w, r, "a request", f.Address.Host+" wants a login, and "+err.Error())
				return
			}
			renewed = true
		}
	}
}

// renew replaces the login that the server refused, unless another request has.
func (s *session) renew(ctx context.Context, refused *Login) error {
	s.renewing.Lock()
	defer s.renewing.Unlock()
	if s.login.Load() != refused {
		return nil
	}
	login, err := s.Login(ctx)
	if err == nil {
		s.login.Store(&login)
	}
	return err
}

func (s *session) password(context.Context) (string, error) {
	if login := s.login.Load(); login != nil {
		return login.Password, nil
	}
	return "", errors.New("the server has not asked for a login")
}

// followSuffix follows the one redirect that stays in the repository: GitLab's,
// from a path to the same with .git.
func (f *filter) followSuffix(r *http.Request, location string) bool {
	endpoint := f.Address.endpoint(r.URL.Path)
	path := f.Address.Path + ".git" + endpoint
	to, err := url.Parse(location)
	if err != nil || f.Address.Path != f.Address.Bare() || r.URL.Path == path || to.Path != path || to.Host != "" && to.Host != f.Address.Host {
		return false
	}
	f.suffixed.Store(true)
	r.URL.Path = path
	r.RequestURI = r.URL.RequestURI()
	return true
}

func (f *filter) describeMove(r *http.Request, location string) string {
	place := "elsewhere"
	if to, err := (&url.URL{Scheme: "https", Host: f.Address.Host, Path: r.URL.Path}).Parse(location); err == nil {
		place = "to " + to.Scheme + "://" + to.Host + strings.TrimSuffix(to.EscapedPath(), f.Address.endpoint(r.URL.Path))
	}
	return "the server redirects " + place + ", where your login does not follow; if the repository has moved, run outside: " +
		"git remote set-url " + f.Name + " URL && usher trust --remote " + f.Name
}

// An interceptor passes a reply on, but holds back a redirect or a demand for a login.
type interceptor struct {
	http.ResponseWriter
	header http.Header
	status int
	held   bool
}

func (i *interceptor) Header() http.Header { return i.header }

func (i *interceptor) WriteHeader(status int) {
	if i.status != 0 || status < http.StatusOK {
		return
	}
	i.status = status
	i.held = status == http.StatusUnauthorized || status/100 == 3
	if !i.held {
		i.header.Del("Set-Cookie") // a session would be a second login
		maps.Copy(i.ResponseWriter.Header(), i.header)
		i.ResponseWriter.WriteHeader(status)
	}
}

func (i *interceptor) Write(p []byte) (int, error) {
	i.WriteHeader(http.StatusOK)
	if i.held {
		return len(p), nil
	}
	return i.ResponseWriter.Write(p)
}

func (i *interceptor) Flush() {
	if i.status != 0 && !i.held {
		_ = http.NewResponseController(i.ResponseWriter).Flush() // the next write reports a lost client
	}
}
