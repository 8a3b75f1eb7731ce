package gitremote

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/usher/usher/internal/policy/secret"
)

// maxLogged bounds the refs of one push that are logged.
const maxLogged = 100

// A witness passes a reply on, and keeps its start.
type witness struct {
	http.ResponseWriter
	seen secret.Reply
}

func (w *witness) WriteHeader(status int) {
	w.seen.WriteHeader(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *witness) Write(p []byte) (int, error) {
	_, _ = w.seen.Write(p) // it cannot fail
	return w.ResponseWriter.Write(p)
}

func (w *witness) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// failure says why the request as a whole failed, or returns "".
func (w *witness) failure() string {
	if w.seen.Status == http.StatusOK {
		return ""
	}
	text := w.Header().Get(secret.ErrorHeader)
	if text == "" && strings.HasPrefix(w.Header().Get("Content-Type"), "text/plain") {
		text, _, _ = strings.Cut(string(w.seen.Body), "\n")
	}
	return cmp.Or(strings.TrimPrefix(text, "usher: "), fmt.Sprint("the server answered with status ", w.seen.Status))
}

// advertise serves the request that starts a push, when no ref is known yet.
func (f *filter) advertise(w http.ResponseWriter, r *http.Request) {
	reply := &witness{ResponseWriter: w}
	f.send(reply, r, http.NoBody)
	if problem := reply.failure(); problem != "" {
		f.logPush(r, true, update{}, problem)
	}
}

// deliver sends a push that the rule allows, and logs what became of each ref.
func (f *filter) deliver(w http.ResponseWriter, r *http.Request, p *push, body io.Reader) {
	reply := &witness{ResponseWriter: w}
	defer func() { // also when a reply that breaks off ends the handler
		verdicts := readReport(reply.seen.Body, p.asksFor("side-band-64k"))
		for _, u := range p.updates[:min(len(p.updates), maxLogged)] {
			problem, reported := verdicts[u.ref]
			if !reported {
				problem = cmp.Or(reply.failure(), "the server did not say whether it took it")
			}
			f.logPush(r, true, u, problem)
		}
	}()
	f.send(reply, r, body)
}

// readReport returns the server's complaint about each ref, which is "" for one that it took.
func readReport(reply []byte, sideBand bool) map[string]string {
	report := bytes.NewBuffer(reply)
	if sideBand {
		banded := report
		report = new(bytes.Buffer)
		for {
			data, err := readRawPacket(banded)
			if err != nil {
				break
			}
			if data[0] == 1 {
				report.WriteString(data[1:])
			}
		}
	}
	verdicts := make(map[string]string)
	lines, _ := readList(report) // a ref past the break has no verdict
	for _, line := range lines {
		verdict, rest, _ := strings.Cut(line, " ")
		switch ref, reason, _ := strings.Cut(rest, " "); verdict {
		case "ok":
			verdicts[ref] = ""
		case "ng":
			verdicts[ref] = "the server refused it: " + reason
		}
	}
	return verdicts
}

func (f *filter) logPush(r *http.Request, allowed bool, u update, problem string) {
	const maxProblem = 500
	push := &secret.Push{Remote: f.Name, Ref: u.ref, Commit: u.commit, Problem: fmt.Sprintf("%.*s", maxProblem, problem)}
	var message string
	switch {
	case !allowed:
		message = fmt.Sprintf("refused a push of %s to %s: %s", u.ref, f.Name, problem)
	case u.ref == "":
		message = fmt.Sprintf("a push to %s failed: %s", f.Name, push.Problem)
	case problem != "":
		message = fmt.Sprintf("a push of %s to %s failed: %s", u.ref, f.Name, push.Problem)
	default:
		message = fmt.Sprintf("pushed %.12s to %s on %s", u.commit, u.ref, f.Name)
	}
	secret.OutsideOf(r.Context()).Log(secret.Entry{Allowed: allowed, Message: message, Push: push})
}
