package hub_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"mime/multipart"
	"net/textproto"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

// An exchange is a line of testdata/exchanges.jsonl, which its README describes.
type exchange struct {
	Name, Route, Token, Differs string
	Request                     json.RawMessage
	Status                      int
	Reads                       map[string]any
}

func exchanges(t *testing.T) (all []exchange) {
	data, err := os.ReadFile("testdata/exchanges.jsonl")
	must(t, err)
	for line := range bytes.Lines(data) {
		var e exchange
		must(t, json.Unmarshal(line, &e))
		all = append(all, e)
	}
	return all
}

func TestCommonlysExchangesReplay(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		s, known := serve(t, db, core.Config{OpenRegistration: true}), words{}
		for _, e := range exchanges(t) {
			c, route := s.As(known.fill(e.Token)), known.fill(e.Route)
			var r hubtest.Reply
			if e.Name == "upload" {
				r = upload(c, route, "note.md", "text/markdown", []byte("hello\n"))
			} else {
				r = c.Try(route, known.fill(string(e.Request)))
			}
			if r.Status != e.Status {
				t.Fatalf("%s %s: got %d %s, want %d", e.Name, e.Route, r.Status, r.Body, e.Status)
			}
			for _, path := range slices.Sorted(maps.Keys(e.Reads)) {
				if got, want := r.Value(path), e.Reads[path]; !known.match(got, want) {
					t.Errorf("%s: %s is %#v, want %#v", e.Name, path, got, want)
				}
			}
		}
	})
}

func TestEveryDifferenceFromCommonlyIsDocumented(t *testing.T) {
	docs, err := os.ReadFile("../../docs/hub.md")
	must(t, err)
	for _, e := range exchanges(t) {
		if e.Differs != "" && !bytes.Contains(docs, []byte("| "+e.Differs+" |")) {
			t.Errorf("docs/hub.md has no row %q", e.Differs)
		}
	}
}

// words maps each {word} to the id or token that it stands for.
type words map[string]string

var word = regexp.MustCompile(`\{[a-z0-9-]+\}`)

func (w words) fill(text string) string {
	return word.ReplaceAllStringFunc(text, func(name string) string { return w[name] })
}

func (w words) match(got, want any) bool {
	pattern, isText := want.(string)
	if !isText {
		return reflect.DeepEqual(got, want)
	}
	text, ok := got.(string)
	if rest, numeric := strings.CutPrefix(pattern, "#"); numeric {
		_, ok = got.(float64)
		pattern, text = rest, fmt.Sprint(got)
	}
	if end, prose := strings.CutPrefix(pattern, "<text>"); prose {
		return text != end && strings.HasSuffix(text, end)
	}
	if pattern == "<time>" {
		_, err := time.Parse(time.RFC3339, text)
		return err == nil
	}
	if name := word.FindString(pattern); name != "" && w[name] == "" {
		w[name] = strings.TrimPrefix(text, strings.TrimSuffix(pattern, name))
		ok = ok && w[name] != ""
	}
	return ok && text == w.fill(pattern)
}

func uploadBody(name, contentType string, content []byte, fields ...string) (*bytes.Buffer, string) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for field := range slices.Chunk(append(fields, "podId", "as in the path"), 2) {
		_ = form.WriteField(field[0], field[1])
	}
	part, _ := form.CreatePart(textproto.MIMEHeader{"Content-Disposition": {multipart.FileContentDisposition("file", name)}, "Content-Type": {contentType}})
	_, _ = part.Write(content)
	_ = form.Close()
	return &body, form.FormDataContentType()
}

func upload(c hubtest.Client, route, name, contentType string, content []byte) hubtest.Reply {
	body, formType := uploadBody(name, contentType, content)
	return c.Send(route, formType, body)
}
