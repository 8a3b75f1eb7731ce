//go:build unix

package supervisor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// An interpreterError says that a program exists, but what runs it does not.
type interpreterError struct {
	path   string
	status int // as a shell's
}

func (e *interpreterError) Error() string {
	if strings.HasSuffix(e.path, "\r") {
		return fmt.Sprintf("its interpreter %q ends in a carriage return; save the script with Unix line endings", e.path)
	}
	return fmt.Sprintf("its interpreter %q is hidden from the sandbox, missing or not executable; run usher why read on that path, and grant it with --allow-read", e.path)
}

// blameInterpreter returns a better error than the kernel's, which is the same
// for a program and for its interpreter.
func blameInterpreter(program, dir string, err error) error {
	const maxDepth = 6 // an interpreter can be a script, or have a loader
	for depth := 0; depth < maxDepth && program != ""; depth++ {
		at := program
		if !path.IsAbs(at) {
			at = path.Join(dir, at)
		}
		switch failure := unix.Access(at, unix.X_OK); {
		case failure == nil:
			program = interpreterOf(at)
		case depth == 0:
			return err
		case errors.Is(failure, fs.ErrNotExist):
			return &interpreterError{program, 127}
		default:
			return &interpreterError{program, 126}
		}
	}
	return err
}

// interpreterOf returns what a script's #! line or an ELF file names, or "".
func interpreterOf(program string) string {
	f, err := os.OpenFile(program, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	read := func(offset, size uint64) []byte {
		data := make([]byte, size)
		_, _ = f.ReadAt(data, int64(offset)) // what is not there reads as zeros
		return data
	}
	upTo := func(text, ends string) string {
		return text[:strings.IndexAny(text+"\x00", ends+"\x00")]
	}
	head := read(0, 256)
	if line, script := strings.CutPrefix(string(head), "#!"); script {
		return upTo(strings.TrimLeft(line, " \t"), " \t\n")
	}
	// Only 64-bit little-endian programs pass the system call filter. Package
	// debug/elf is initialised too late for a jail's start.
	if !strings.HasPrefix(string(head), "\x7fELF\x02\x01") {
		return ""
	}
	const headersAt, countAt, headerSize, contentAt, typeInterpreter = 32, 56, 56, 8, 3
	order := binary.LittleEndian
	for i := range uint64(order.Uint16(head[countAt:])) {
		header := read(order.Uint64(head[headersAt:])+i*headerSize, headerSize)
		if order.Uint32(header) == typeInterpreter {
			return upTo(string(read(order.Uint64(header[contentAt:]), unix.PathMax)), "")
		}
	}
	return ""
}
