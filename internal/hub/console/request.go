package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/hub/web"
)

type request struct {
	*http.Request
	w      http.ResponseWriter
	hub    *core.Hub
	log    *slog.Logger
	caller core.Caller
	csrf   string // empty if no one is signed in

	// What a submitted form leaves for the page that follows it.
	failedForm string
	refusal    *core.Refusal
	result     string
}

func (r *request) pod() string { return r.PathValue("pod") }

func (r *request) signedIn() bool { return r.csrf != "" }

// scripted reports whether the page's script sent the request, and so wants
// neither a whole page nor a redirect.
func (r *request) scripted() bool { return r.Header.Get("X-Usher-Script") != "" }

func (r *request) cookie(value string) *http.Cookie {
	c := &http.Cookie{Name: "usher_session", Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, MaxAge: int(core.SessionLife.Seconds())}
	if strings.HasPrefix(r.hub.URL(r.Request), "https:") {
		c.Name, c.Secure = "__Host-"+c.Name, true
	}
	if value == "" {
		c.MaxAge = -1
	}
	return c
}

// authenticate finds the caller's session, if there is one.
func (r *request) authenticate() error {
	r.caller, r.csrf = core.Caller{}, ""
	cookies := r.CookiesNamed(r.cookie("").Name)
	if len(cookies) == 0 {
		return nil
	}
	caller, err := r.hub.Authenticate(r.Context(), store.SessionToken, cookies[0].Value)
	if err == nil {
		sum := sha256.Sum256([]byte("csrf " + cookies[0].Value))
		r.caller, r.csrf = caller, hex.EncodeToString(sum[:])
	} else if core.AsRefusal(err).Status == http.StatusUnauthorized {
		return nil
	}
	return err
}

func signedOut() error {
	return &core.Refusal{Status: http.StatusUnauthorized, Message: "You are signed out; sign in again"}
}

func forged() error {
	return &core.Refusal{Status: http.StatusForbidden, Message: "That form did not come from this session of the console; load the page and try again"}
}

// private keeps a route for those who are signed in.
func private(next handler) handler {
	return func(r *request) error {
		switch {
		case r.signedIn():
			return next(r)
		case r.Method != http.MethodGet || r.scripted():
			return signedOut()
		default:
			return r.redirect("/login?next=" + url.QueryEscape(r.URL.RequestURI()))
		}
	}
}

// An action does what a form asks, and returns the path to go to. With none,
// the form's own page is shown again, with the request's result.
type action func(*request) (next string, err error)

// form runs an action. If that is refused, it shows the page again with what
// was typed, and the refusal at the form of that name.
func form(name string, act action, again page) handler {
	return func(r *request) error {
		err := web.LimitBody(r.w, r.Request, core.MaxRequest)
		if err == nil {
			err = r.ParseForm()
		}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return err
		} else if err != nil {
			return core.Invalid("The form", "could not be read")
		}
		// Before there is a session, the browser's word on the origin must do.
		if r.signedIn() && subtle.ConstantTimeCompare([]byte(r.PostFormValue("csrf")), []byte(r.csrf)) != 1 {
			return forged()
		}
		next, err := act(r)
		switch {
		case err == nil && next != "":
			return r.redirect(next)
		case err == nil:
			return show(again)(r)
		case again == nil || r.scripted():
			return err
		}
		r.failedForm, r.refusal = name, web.Refusal(r.w, r.Request, r.log, err)
		return show(again)(r)
	}
}

// field returns a one-line field of the submitted form.
func (r *request) field(name string) string { return strings.TrimSpace(r.PostFormValue(name)) }

// text returns a text area, in which browsers end lines with CRLF.
func (r *request) text(name string) string {
	return strings.ReplaceAll(r.PostFormValue(name), "\r\n", "\n")
}

func (r *request) redirect(path string) error {
	if r.scripted() {
		r.w.WriteHeader(http.StatusNoContent)
	} else {
		http.Redirect(r.w, r.Request, path, http.StatusSeeOther)
	}
	return nil
}

// localPath returns path if no browser can take it for another site, else "/".
func localPath(path string) string {
	if !strings.HasPrefix(path, "/") || strings.Contains(path, "//") || strings.Contains(path, `\`) || strings.ContainsFunc(path, unicode.IsControl) {
		return "/"
	}
	return path
}
