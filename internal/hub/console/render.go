package console

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/hub/web"
)

// A page loads what one template shows.
type page func(*request) (view, error)

// A view is what a template is given.
type view struct {
	Template string // a file in pages, without .html
	Title    string
	Here     string // the path of the sidebar's entry for this page
	Data     any
	Block    string // the changing part, if that is not "live"

	// The rest is filled in by render.
	Bare         bool // no sidebar
	User         store.User
	CSRF, Result string
	Once         string // tells this page's forms from another's
	Pods         []store.Unread
	Public       []store.Pod
	Reading      bool // the page shows the latest messages of the pod Here

	request *request
}

// Value returns what was typed in a field of a refused form, or else usual.
func (v view) Value(field, usual string) string {
	if r := v.request; r.refusal != nil && r.PostForm.Has(field) {
		return r.text(field)
	}
	return usual
}

// Refusal returns why the form of that name was refused, if it was.
func (v view) Refusal(form string) *core.Refusal {
	if v.request.failedForm == form {
		return v.request.refusal
	}
	return nil
}

// Invalid reports whether the refusal is about a field.
func (v view) Invalid(field string) bool {
	return v.request.refusal != nil && v.request.refusal.Field == field
}

// PodsURL returns the address of the sidebar's changing part.
func (v view) PodsURL() string {
	return "/pods/live?" + url.Values{"here": {v.Here}, "reading": {strconv.FormatBool(v.Reading)}}.Encode()
}

// templates are parsed at first use, which keeps them off usher's start-up.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(helpers()).ParseFS(files, "pages/shared/*.html"))
	entries, _ := files.ReadDir("pages") // it is embedded
	all := make(map[string]*template.Template)
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".html"); ok {
			all[name] = template.Must(template.Must(shared.Clone()).ParseFS(files, "pages/"+entry.Name()))
		}
	}
	return all
})

func (r *request) render(v view, block string) ([]byte, error) {
	v.request, v.User, v.CSRF, v.Result = r, r.caller.User, r.csrf, r.result
	var html bytes.Buffer
	err := templates()[v.Template].ExecuteTemplate(&html, block, v)
	return html.Bytes(), err
}

func (r *request) send(status int, html []byte) {
	r.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.w.WriteHeader(status)
	_, _ = r.w.Write(html) // the caller has gone
}

func show(load page) handler {
	return func(r *request) error {
		v, err := load(r)
		if err != nil {
			return err
		}
		if v.Bare = v.Bare || !r.signedIn(); !v.Bare {
			if v.Pods, v.Public, err = r.hub.Unread(r.Context(), r.caller); err != nil {
				return err
			}
		}
		v.Once = rand.Text()
		html, err := r.render(v, "layout")
		if err != nil {
			return err
		}
		status := http.StatusOK
		if r.refusal != nil {
			status = r.refusal.Status
		}
		r.send(status, html)
		return nil
	}
}

// live sends the part of a page that changes, once it differs from the
// revision that the browser has. If it does not for a while, the reply is 204.
func live(load page, topics func(*request) []string) handler {
	return func(r *request) error {
		const wait = 25 * time.Second
		var html []byte
		known := r.URL.Query().Get("revision")
		revision := known
		err := r.hub.Hold(r.Context(), r.caller, wait, topics(r), func() (bool, store.Time, error) {
			if err := r.authenticate(); err != nil || !r.signedIn() {
				return false, 0, cmp.Or(err, signedOut())
			}
			v, err := load(r)
			if err == nil {
				html, err = r.render(v, cmp.Or(v.Block, "live"))
			}
			sum := sha256.Sum256(html)
			revision = hex.EncodeToString(sum[:12])
			return revision != known, 0, err
		})
		switch {
		case err != nil:
			return err
		case revision == known:
			r.w.WriteHeader(http.StatusNoContent)
		default:
			r.w.Header().Set("X-Usher-Revision", revision)
			r.send(http.StatusOK, html)
		}
		return nil
	}
}

// liveURL returns the address of a page's changing part.
func liveURL(path, key, value string) string {
	if path += "/live"; value != "" {
		path += "?" + url.Values{key: {value}}.Encode()
	}
	return path
}

func (r *request) fail(err error) {
	refusal := web.Refusal(r.w, r.Request, r.log, err)
	if !r.scripted() {
		html, err := r.render(view{Template: "error", Title: http.StatusText(refusal.Status), Bare: true, Data: refusal}, "layout")
		if err == nil {
			r.send(refusal.Status, html)
			return
		}
	}
	http.Error(r.w, sentence(refusal.Message), refusal.Status)
}
