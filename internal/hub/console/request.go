package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strconv"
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
		if err := r.admit(r.PostForm); err != nil {
			return err
		}
		next, err := act(r)
		switch err = r.unlessRepeated(err); {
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

// admit checks a form's token. The same form from the same page then takes
// effect once, however often a double click, a reload or a retry sends it.
func (r *request) admit(form url.Values) error {
	// Before there is a session, the browser's word on the origin must do.
	if !r.signedIn() {
		return nil
	}
	if subtle.ConstantTimeCompare([]byte(form.Get("csrf")), []byte(r.csrf)) != 1 {
		return forged()
	}
	if form.Get("once") != "" {
		key := maps.Clone(form)
		key.Del("csrf") // a retry may come from the next session
		key.Del("password")
		key.Del("current")
		r.caller = r.caller.Once(r.URL.Path + "?" + key.Encode())
	}
	return nil
}

// unlessRepeated returns nil if the form had taken effect before.
func (r *request) unlessRepeated(err error) error {
	if err != nil && r.hub.Repeated(r.Context(), r.caller) {
		return nil
	}
	return err
}

// field returns a one-line field of the submitted form.
func (r *request) field(name string) string { return strings.TrimSpace(r.PostFormValue(name)) }

// text returns a text area, in which browsers end lines with CRLF.
func (r *request) text(name string) string {
	return strings.ReplaceAll(r.PostFormValue(name), "\r\n", "\n")
}

// number returns a number in the query, or 0.
func (r *request) number(name string) int64 {
	n, _ := strconv.ParseInt(r.URL.Query().Get(name), 10, 64)
	return max(n, 0)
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
