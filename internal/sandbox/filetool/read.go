package filetool

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// ReadArgs are the arguments of the Read tool.
type ReadArgs struct {
	FilePath string `json:"file_path" jsonschema:"The file: absolute, or relative to the workspace"`
	Offset   int    `json:"offset,omitempty" jsonschema:"The first line to show, counting from 1"`
	Limit    int    `json:"limit,omitempty" jsonschema:"How many lines to show (default 2000)"`
}

func (a ReadArgs) run(path string) ([]byte, error) {
	file, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewReaderSize(file, 64<<10)
	if start, _ := lines.Peek(lines.Size()); isBinary(start) {
		return nil, errors.New("it is a binary file; examine it with a command such as od")
	}
	out := page{room: positiveOr(a.Limit, 2000)}
	for n := 1; ; n++ {
		line, err := nextLine(lines)
		switch {
		case errors.Is(err, io.EOF) && n == 1:
			return []byte("(the file is empty)\n"), nil
		case errors.Is(err, io.EOF) && out.Len() == 0:
			return nil, fmt.Errorf("offset %d is past its last line, %d", a.Offset, n-1)
		case errors.Is(err, io.EOF):
			return out.Bytes(), nil
		case err != nil:
			return nil, err
		case n >= a.Offset && !out.add("%6d\t%s", n, line):
			return fmt.Appendf(out.Bytes(), "(more follows: read on with offset %d)\n", n), nil
		}
	}
}

// nextLine returns one clipped line, however long the real one is.
func nextLine(r *bufio.Reader) (string, error) {
	start, err := r.ReadSlice('\n')
	line := clip(start)
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = r.ReadSlice('\n')
	}
	if errors.Is(err, io.EOF) && len(start) > 0 {
		err = nil
	}
	return line, err
}

var errNotRegular = errors.New("it is not a regular file")

// openRegular never waits for the other end of a FIFO or for a device.
func openRegular(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, flag|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o666)
	if errors.Is(err, syscall.ENXIO) {
		return nil, errNotRegular
	} else if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = syscall.EISDIR
	case !info.Mode().IsRegular():
		err = errNotRegular
	default:
		return file, nil
	}
	file.Close()
	return nil, err
}

func readAll(path string, limit int) ([]byte, error) {
	file, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readUpTo(file, limit)
}

// A sizeError holds the limit that a file is over.
type sizeError int

func (e sizeError) Error() string {
	return fmt.Sprintf("it is larger than the limit of %.4g MiB", float64(e)/(1<<20))
}

func readUpTo(file *os.File, limit int) ([]byte, error) {
	if info, err := file.Stat(); err == nil && info.Size() > int64(limit) {
		return nil, sizeError(limit)
	}
	// The size can change meanwhile, and is 0 for the files in /proc.
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, sizeError(limit)
	}
	return data, err
}
