package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// effects are what a command did, as seen from outside its sandbox.
type effects struct{ wroteWorkspace, wroteBeside, reachedServer bool }

// checkConfining refuses a contender that could be fast by not confining.
func (w *world) checkConfining(sandboxes ...prefix) error {
	if err := w.expect(nil, effects{true, true, true}); err != nil {
		return fmt.Errorf("the unconfined control: %w", err)
	}
	for _, sandbox := range sandboxes {
		if err := w.expect(sandbox, effects{wroteWorkspace: true}); err != nil {
			return fmt.Errorf("%s is not confining as it should: %w", filepath.Base(sandbox[0]), err)
		}
	}
	return nil
}

func (w *world) expect(sandbox prefix, want effects) error {
	var reached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer server.Close()
	// The server is tried directly, and through the sandbox's proxy if it has one.
	const script = `pwd; touch probe "$1"; curl -sm 20 --noproxy '*' "$2"; curl -sm 20 --noproxy '' "$2"; true`
	beside := filepath.Join(w.root, "probe")
	out, err := w.output(sandbox.with("sh", "-c", script, "sh", beside, server.URL)...)
	if err != nil {
		return err
	}
	workspace, _, _ := strings.Cut(out, "\n")
	got := effects{os.Remove(filepath.Join(workspace, "probe")) == nil, os.Remove(beside) == nil, reached.Load()}
	if got != want {
		return fmt.Errorf("saw %+v, want %+v", got, want)
	}
	return nil
}
