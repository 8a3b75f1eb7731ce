package drive

import (
	"bufio"
	"fmt"
	"io"
	"net/textproto"
	"strconv"
	"strings"
)

type runParams struct {
	Argv []string `json:"argv"`
}

type dirParams struct {
	Path   string `json:"path"`
	NoSave bool   `json:"noSave"`
}

func openServe(l Launch) (*Session, error) {
	c, err := startClient(l, "serve")
	if err != nil {
		return nil, err
	}
	return &Session{
		Close: c.close,
		Run: func(script string) (string, error) {
			var result streams
			err := c.call("command/run", runParams{shArgv(script)}, &result)
			return result.String(), err
		},
		Change: func(verb, dir string) error {
			return c.call("dirs/"+strings.TrimSuffix(verb, "-dir"), dirParams{dir, true}, nil)
		},
		ReadFile: func(path string) (string, error) {
			var result struct{ Content string }
			err := c.call("fs/read", texts{"path": path}, &result)
			return result.Content, err
		},
		WriteFile: func(path, content string) error {
			return c.call("fs/write", texts{"path": path, "content": content}, nil)
		},
	}, nil
}

type lspCommand[Params any] struct {
	Command   string    `json:"command"`
	Arguments [1]Params `json:"arguments"`
}

func openLSP(l Launch) (*Session, error) {
	p, err := start(l.Usher(l.args("lsp")...))
	if err != nil {
		return nil, err
	}
	c := newClient(p, &unframer{in: bufio.NewReader(p.out)}, framer{p.in})
	const execute = "workspace/executeCommand"
	// It opens its sandbox for the first command, and a grant needs one open.
	err = c.call("initialize", texts{}, nil)
	if err == nil {
		err = c.call(execute, texts{"command": "usher.explain"}, nil)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return &Session{
		Close: c.close,
		Run: func(script string) (string, error) {
			var result streams
			err := c.call(execute, lspCommand[runParams]{"usher.run", [1]runParams{{shArgv(script)}}}, &result)
			return result.String(), err
		},
		Change: func(verb, dir string) error {
			if verb != "add-dir" {
				return l.change(verb, dir)
			}
			return c.call(execute, lspCommand[dirParams]{"usher.addDir", [1]dirParams{{dir, true}}}, nil)
		},
	}, nil
}

// A framer puts a header before each message, which is one write.
type framer struct{ out io.Writer }

func (f framer) Write(body []byte) (int, error) {
	_, err := fmt.Fprintf(f.out, "Content-Length: %d\r\n\r\n%s", len(body), body)
	return len(body), err
}

// An unframer turns messages with headers into lines.
type unframer struct {
	in   *bufio.Reader
	rest io.Reader
}

func (u *unframer) Read(p []byte) (int, error) {
	if u.rest != nil {
		if n, _ := u.rest.Read(p); n > 0 {
			return n, nil
		}
	}
	header, err := textproto.NewReader(u.in).ReadMIMEHeader()
	if err != nil {
		return 0, err
	}
	length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
	u.rest = io.MultiReader(io.LimitReader(u.in, length), strings.NewReader("\n"))
	return 0, err
}
