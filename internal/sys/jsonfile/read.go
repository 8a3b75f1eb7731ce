// Package jsonfile reads JSON files as people and their editors write them:
// with comments, trailing commas, a byte order mark, any line ending, in UTF-8
// or UTF-16. Every value keeps its position, and every input is bounded.
package jsonfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"unicode/utf16"
	"unicode/utf8"
)

// The most that a file may hold.
const (
	MaxSize   = 1 << 20
	maxDepth  = 32
	maxValues = 100_000
)

// Read returns the bytes of a regular file of at most MaxSize. It never waits
// on a pipe. For a missing file, the error is fs.ErrNotExist.
func Read(path string) ([]byte, error) {
	// Opening a device can have effects of its own, so look first.
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	if err := checkFile(path, info); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer f.Close()
	if info, err = f.Stat(); err != nil {
		return nil, unreadable(path, err)
	}
	if err := checkFile(path, info); err != nil {
		return nil, err
	}
	raw, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	if len(raw) > MaxSize {
		return nil, tooLarge(path)
	}
	return raw, nil
}

func checkFile(path string, info fs.FileInfo) error {
	what := "a device"
	switch mode := info.Mode(); {
	case mode.IsRegular() && info.Size() > MaxSize:
		return tooLarge(path)
	case mode.IsRegular():
		return nil
	case mode.IsDir():
		what = "a directory"
	case mode&fs.ModeNamedPipe != 0:
		what = "a pipe"
	case mode&fs.ModeSocket != 0:
		what = "a socket"
	}
	return fmt.Errorf("%s is %s; put a regular file in its place", path, what)
}

func unreadable(path string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot read %s: %w; check its owner and mode", path, err)
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}

func tooLarge(name string) error {
	return &Error{Position{name, 1, 1}, "the file is larger than the limit of 1 MiB"}
}

// Decode returns any text file as UTF-8 with no byte order mark, and with each
// lone carriage return made a line feed. Its error is an *Error.
func Decode(name string, raw []byte) ([]byte, error) {
	text, problem := raw, ""
	switch head := string(raw[:min(len(raw), 4)]); {
	case head == "\xff\xfe\x00\x00" || len(head) == 4 && (head[:2] == "\x00\x00" && head != "\x00\x00\x00\x00" || head[0] != 0 && head[1:] == "\x00\x00\x00"):
		text, problem = nil, "the file is in UTF-32"
	case len(head) >= 2 && (head[:2] == "\xff\xfe" || head[0] != 0 && head[1] == 0):
		text, problem = fromUTF16(raw, binary.LittleEndian)
	case len(head) >= 2 && (head[:2] == "\xfe\xff" || head[0] == 0 && head[1] != 0):
		text, problem = fromUTF16(raw, binary.BigEndian)
	}
	text = bytes.Clone(bytes.TrimLeft(text, "\ufeff"))
	end := len(text)
	for i := 0; i < len(text) && problem == ""; {
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			end, problem = i, fmt.Sprintf("byte 0x%02X is not UTF-8: the file is in another encoding, such as Windows-1252 or Latin-1", text[i])
		case r == 0:
			end, problem = i, "a zero byte is not text"
		case r == '\r' && !bytes.HasPrefix(text[i:], []byte("\r\n")):
			text[i] = '\n'
		}
		i += size
	}
	if problem != "" {
		return nil, &Error{newCursor(name, text).at(end), problem + "; save it as UTF-8"}
	}
	return text, nil
}

func fromUTF16(raw []byte, order binary.ByteOrder) (text []byte, problem string) {
	const damaged = "the file is in UTF-16, and damaged here"
	for ; len(raw) >= 2; raw = raw[2:] {
		r := rune(order.Uint16(raw))
		if utf16.IsSurrogate(r) {
			if raw = raw[2:]; len(raw) < 2 {
				return text, damaged
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(raw))); r == utf8.RuneError {
				return text, damaged
			}
		}
		text = utf8.AppendRune(text, r)
	}
	if len(raw) > 0 {
		return text, damaged
	}
	return text, ""
}
