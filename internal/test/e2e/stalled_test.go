//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/test/kit"
)

// Each front end gets a client that never reads, and a command that fills the
// output and keeps trying to write in a granted directory.
func TestARevokeWaitsForNeitherTheClientNorACommand(t *testing.T) {
	// One line is more than a pipe holds.
	const line = `{\"method\":\"note\",\"params\":\"$(printf %070000d 0)\"}`
	const stallStderr = `yes >&2 & `
	const probe = `while touch ../outside/f 2>/dev/null; do touch granted; sleep 0.02; done; touch revoked; sleep 600`
	const script = `yes "` + line + `" & ` + probe
	request := func(method, params string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":%q,"params":%s}`+"\n", method, method, params)
	}
	start := request("command/start", `{"argv":["sh","script"]}`)
	remove := request("dirs/remove", `{"path":"../outside"}`)
	prompt := func(text string) string {
		return request("session/prompt", fmt.Sprintf(`{"sessionId":"s","prompt":[{"type":"text","text":%q}]}`, text))
	}
	for name, c := range map[string]struct {
		args          []string
		script        string
		begin, revoke string // with no revoke, it comes from another terminal
	}{
		"serve": {[]string{"serve"}, script, start, request("dirs/list", "{}") + "bad\n" + remove},
		"acp": {
			[]string{"acp", "sh", "script"}, stallStderr + script, "",
			request("_large", fmt.Sprintf(`"%0200000d"`, 0)) + prompt("/permissions") +
				request("session/new", `{"cwd":"WORKSPACE","mcpServers":[{"type":"acp"}]}`) + prompt("/remove-dir ../outside"),
		},
		"shell": {[]string{"shell"}, script, "sh script\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := kit.NewWorld(t, kit.Self())
			w.Write(w.Workspace+"/script", c.script)
			w.Must("add-dir", w.Outside)
			in, out := startUnread(t, w, c.args...)
			await := func(file string) {
				t.Helper()
				kit.Eventually(t, file, func() bool { return w.Exists(w.Workspace, file) })
			}
			_, _ = io.WriteString(in, c.begin)
			await("granted")
			kit.Eventually(t, "a full pipe", func() bool { return isFull(out) })
			if c.revoke == "" {
				w.Must("remove-dir", w.Outside)
			}
			go io.WriteString(in, strings.ReplaceAll(c.revoke, "WORKSPACE", w.Workspace)) //nolint:errcheck // the wait below fails
			await("revoked")
		})
	}
}

// startUnread starts usher with output that nobody reads, and returns its input
// and the writing end of that output.
func startUnread(t *testing.T, w *kit.World, args ...string) (io.Writer, *os.File) {
	unread, out, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd := w.Command(args...)
	cmd.Stdout, cmd.Stderr = out, out
	in, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		unread.Close()
		out.Close()
	})
	return in, out
}

func isFull(pipe *os.File) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(pipe.Fd()), Events: unix.POLLOUT}}, 0)
	return err == nil && n == 0
}
