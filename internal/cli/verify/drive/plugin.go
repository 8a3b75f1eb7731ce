package drive

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/policy"
)

// The plugin joins its bridge to two named pipes, after telling its token.
const manifest = `{"name": "verify", "version": "1",
"command": ["sh", "-c", "echo $DEEPCODE_PLUGIN_TOKEN >answers; cat requests & exec cat >answers"]}`

func openPlugin(l Launch) (*Session, error) {
	if err := os.WriteFile(filepath.Join(l.Scratch, "plugin.json"), []byte(manifest), 0o644); err != nil {
		return nil, err
	}
	requests, err := openPipe(filepath.Join(l.Scratch, "requests"))
	if err != nil {
		return nil, err
	}
	answers, err := openPipe(filepath.Join(l.Scratch, "answers"))
	if err != nil {
		requests.Close()
		return nil, err
	}
	flags := []string{"--plugin", l.Scratch}
	if runtime.GOOS == "darwin" { // there, writing to a pipe takes a grant
		flags = append(flags, "--add-dir", l.Scratch)
	}
	p, err := start(l.Usher(l.args("serve", flags...)...))
	if err != nil {
		return nil, errors.Join(err, requests.Close(), answers.Close())
	}
	go func() { // we hold both ends, so the pipes cannot tell of the front end's end
		<-p.exited
		_, _ = answers.WriteString("\n") // wakes a read where closing does not
		requests.Close()
		answers.Close()
	}()
	lines := bufio.NewReader(answers)
	token, err := lines.ReadString('\n')
	if token = strings.TrimSpace(token); token == "" {
		return nil, p.broken(errors.Join(errors.New("the plugin did not start"), err))
	}
	c := newClient(p, lines, requests)
	return &Session{
		Close:  c.close,
		Change: l.change,
		Run: func(script string) (string, error) {
			var result streams
			err := c.call("bash", texts{"token": token, "command": "sh -c " + policy.ShellWord(script)}, &result)
			return result.String(), err
		},
		ReadFile: func(path string) (text string, err error) {
			err = c.call("fs_read", texts{"token": token, "path": path}, &text)
			return text, err
		},
		WriteFile: func(path, content string) error {
			return c.call("fs_write", texts{"token": token, "path": path, "content": content}, nil)
		},
	}, nil
}

// openPipe makes a named pipe that belongs to its directory's owner.
func openPipe(path string) (*os.File, error) {
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	owner := int(dir.Sys().(*syscall.Stat_t).Uid)
	if err := errors.Join(syscall.Mkfifo(path, 0o600), os.Lchown(path, owner, -1)); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}
