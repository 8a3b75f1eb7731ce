package filetool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"unicode/utf8"

	"github.com/usher/usher/internal/sys/reexec"
)

const helper reexec.Helper = "file"

func init() { helper.Handle(helperMain) }

// A request is the helper's standard input: a path and one operation on it.
type request struct {
	Path  string
	Raw   *int // read at most this many bytes
	Write *writeArgs
	Read  *ReadArgs
	Edit  *EditArgs
	Glob  *GlobArgs
	Grep  *GrepArgs
}

// A failure is the helper's standard error when it exits with status 1.
type failure struct {
	Problem string
	Access  bool // the policy could be the cause
	Missing bool
}

func helperMain([]string) int {
	var req request
	var out []byte
	err := json.NewDecoder(os.Stdin).Decode(&req)
	if err == nil {
		out, err = req.run()
	}
	if err == nil {
		_, err = os.Stdout.Write(out)
	}
	if err == nil {
		return 0
	}
	f := failure{Problem: err.Error(), Missing: errors.Is(err, fs.ErrNotExist)}
	f.Access = f.Missing || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
	if pathErr := new(fs.PathError); errors.As(err, &pathErr) {
		f.Problem = pathErr.Err.Error()
	}
	_ = json.NewEncoder(os.Stderr).Encode(f) // the status still tells of the failure
	return 1
}

func (r request) run() ([]byte, error) {
	switch {
	case r.Raw != nil:
		return readAll(r.Path, *r.Raw)
	case r.Write != nil:
		return nil, r.Write.run(r.Path)
	case r.Read != nil:
		return r.Read.run(r.Path)
	case r.Edit != nil:
		return r.Edit.run(r.Path)
	case r.Glob != nil:
		return r.Glob.run(r.Path)
	case r.Grep != nil:
		return r.Grep.run(r.Path)
	}
	return nil, errors.New("the request names no operation")
}

// A page collects a tool's lines until it has enough of them.
type page struct {
	bytes.Buffer
	room  int  // lines that still fit
	ended bool // a line did not fit
}

// add reports whether the line fitted.
func (p *page) add(format string, args ...any) bool {
	if p.room <= 0 || p.Len() >= maxText {
		p.ended = true
		return false
	}
	p.room--
	fmt.Fprintf(p, format+"\n", args...)
	return true
}

// clip returns a line without its ending, shortened if it is very long.
func clip(line []byte) string {
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	if len(line) <= maxLine {
		return string(line)
	}
	end := maxLine
	for end > maxLine-utf8.UTFMax && !utf8.RuneStart(line[end]) {
		end--
	}
	return string(line[:end]) + " [line cut]"
}

func isBinary(start []byte) bool { return bytes.IndexByte(start[:min(len(start), 8000)], 0) >= 0 }

func positiveOr(n, fallback int) int {
	if n > 0 {
		return n
	}
	return fallback
}
