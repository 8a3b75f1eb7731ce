// Package plugin starts plugins in a sandbox and serves their bridge. A
// plugin's own process and all that it asks for obey the one policy.
package plugin

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/usher/usher/internal/frontend/job"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/filetool"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

const maxManifest = 1 << 20

var errNoProcess = errors.New("this plugin has no process to start; what it contributes is for DeepCode to load, and its directory is readable")

// Start starts every plugin of the sandbox, or none. What they log goes to
// stderr. Call stop before closing the sandbox.
func Start(ctx context.Context, sb *sandbox.Sandbox, stderr io.Writer) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	stop = func() {
		cancel()
		running.Wait()
	}
	for _, dir := range sb.Plugins() {
		// usher verify brings its own, named for the trial. The user's could do harm.
		if d, err := dirs.Current(); err == nil && d.Trial != "" && d.Trial != filepath.Base(dir) {
			continue
		}
		b, err := start(ctx, sb, dir, stderr)
		if errors.Is(err, errNoProcess) {
			for _, line := range sb.Announce(policy.Note{Level: policy.Warning, Source: filepath.Join(dir, "plugin.json"), Message: err.Error()}) {
				fmt.Fprintln(stderr, "usher:", line)
			}
			continue
		}
		if err != nil {
			stop()
			return nil, fmt.Errorf("plugin %s: %w", dir, err)
		}
		running.Go(func() { b.serve(ctx) })
	}
	return stop, nil
}

func start(ctx context.Context, sb *sandbox.Sandbox, dir string, stderr io.Writer) (*bridge, error) {
	text, err := filetool.ReadFile(ctx, sb, filepath.Join(dir, "plugin.json"), maxManifest)
	if err != nil {
		return nil, err
	}
	m, err := parseManifest(text)
	if err != nil {
		return nil, fmt.Errorf("plugin.json: %w", err)
	}
	if m.Command == nil {
		if !exists(filepath.Join(dir, "index.js")) {
			if m.Contributes != nil {
				return nil, errNoProcess
			}
			return nil, errors.New(`nothing to start: add index.js, or a "command" array to plugin.json`)
		}
		m.Command = []string{"node", "index.js"}
	}
	b := &bridge{sb: sb, token: rand.Text(), log: logger{log.New(stderr, "plugin "+printable.Line(m.Name)+": ", 0)}}
	// The end of ctx asks a plugin to stop, which gives it time to clean up.
	b.peer, err = job.StartPeer(context.WithoutCancel(ctx), sb, sandbox.Command{
		Argv:   m.Command,
		Dir:    dir,
		Env:    []string{"DEEPCODE_PLUGIN_TOKEN=" + b.token, "USHER_WORKSPACE=" + sb.Workspace()},
		Stderr: b.log,
	})
	return b, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

type manifest struct {
	Name    string   `json:"name"`
	Version string   `json:"version"`
	Command []string `json:"command"`
	// Contributes lists skills, commands and hooks, which need no process.
	Contributes json.RawMessage `json:"contributes"`
}

func parseManifest(text []byte) (manifest, error) {
	var m manifest
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	err := json.Unmarshal(text, &m)
	var syntax *json.SyntaxError
	var mismatch *json.UnmarshalTypeError
	switch {
	case len(text) > 1 && (text[0] >= 0xFE || text[0] == 0 || text[1] == 0):
		return m, errors.New("it is in UTF-16; save it as UTF-8")
	case errors.As(err, &syntax):
		return m, fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	case errors.As(err, &mismatch) && mismatch.Field == "command", m.Command != nil && (len(m.Command) == 0 || m.Command[0] == ""):
		return m, errors.New(`"command" must be a program and its arguments, such as ["python3", "main.py"]`)
	case err != nil || m.Name == "" || m.Version == "":
		return m, errors.New(`it must be an object with the strings "name" and "version"`)
	}
	return m, nil
}

// A logger puts a plugin's name before each of its lines.
type logger struct{ *log.Logger }

func (l logger) Write(p []byte) (int, error) {
	for line := range strings.Lines(string(p)) {
		l.Printf("%.4096s", printable.Text(line))
	}
	return len(p), nil
}
