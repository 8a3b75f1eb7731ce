// Command calls makes raw file calls for the gate's tests, and prints what came of them.
package main

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const cwd = unix.AT_FDCWD

func main() {
	switch arg := os.Args[len(os.Args)-1]; os.Args[1] {
	case "random":
		seed, _ := strconv.ParseUint(arg, 10, 64)
		random(rand.New(rand.NewPCG(seed, 1)))
	case "routes":
		routes(arg)
	case "swap":
		swap(arg, unix.O_WRONLY|unix.O_CREAT)
	case "swap-read":
		swap(arg, unix.O_RDONLY)
	case "odd":
		odd()
	case "flood":
		flood(arg)
	}
}

func closing(fd int, err error) error {
	if err == nil {
		_, _ = unix.Write(fd, []byte("x"))
		unix.Close(fd)
	}
	return err
}

func bind(at string) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Bind(fd, &unix.SockaddrUnix{Name: at})
}

// random makes calls on a few names, which so meet each other in every state.
func random(r *rand.Rand) {
	pick := func(from ...int) int { return from[r.IntN(len(from))] }
	path := func() string { // never above the directory, even through a link
		parts := []string{[]string{"a", "b", "c", "d"}[r.IntN(4)]}
		for range pick(0, 0, 0, 1, 1, 2) {
			parts = append(parts, []string{"a", "b", "a", "b", ".", ""}[r.IntN(6)])
		}
		return strings.Join(parts, "/")
	}
	for i := range 3000 {
		a, b, mode := path(), path(), uint32(pick(0o777, 0o755, 0o666, 0o700, 0o555))
		flags := pick(unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR) | pick(0, unix.O_CREAT, unix.O_CREAT, unix.O_CREAT|unix.O_EXCL) |
			pick(0, 0, unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW) | unix.O_NONBLOCK
		calls := []func() error{
			func() error { return closing(unix.Open(a, flags, mode)) },
			func() error { return closing(unix.Open(a, flags, mode)) },
			func() error { return closing(unix.Open(a, unix.O_TMPFILE|unix.O_RDWR, mode)) },
			func() error { return closing(unix.Open(a, unix.O_DIRECTORY, 0)) },
			func() error { return unix.Mkdir(a, mode) },
			func() error { return unix.Mkdir(a, 0o777) },
			func() error { return unix.Rmdir(a) },
			func() error { return unix.Unlink(a) },
			func() error { return unix.Unlink(a) },
			func() error { return unix.Symlink(b, a) },
			func() error { return unix.Linkat(cwd, a, cwd, b, pick(0, unix.AT_SYMLINK_FOLLOW)) },
			func() error {
				return unix.Renameat2(cwd, a, cwd, b, uint(pick(0, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE)))
			},
			func() error { return unix.Truncate(a, int64(r.IntN(5))) },
			func() error { return unix.Mkfifo(a, mode) },
			func() error { return bind(a) },
			func() error { return unix.Chmod(a, mode|0o500) },
			func() error { return unix.UtimesNanoAt(cwd, a, nil, pick(0, unix.AT_SYMLINK_NOFOLLOW)) },
			func() error { return unix.Lchown(a, -1, -1) },
			func() error { unix.Umask(pick(0o22, 0o77, 0)); return nil },
		}
		n := r.IntN(len(calls))
		fmt.Println(i, n, a, b, flags, calls[n]())
	}
	_ = filepath.WalkDir(".", func(path string, _ fs.DirEntry, _ error) error {
		var st unix.Stat_t
		target, _ := os.Readlink(path)
		if unix.Lstat(path, &st) == nil && path != "." {
			fmt.Println(path, st.Mode, st.Nlink, st.Size, target)
		}
		return nil
	})
}

// routes tries each way to make dir/name, and names those that did.
func routes(target string) {
	dir, name := filepath.Split(target)
	prepare := func() {
		_ = os.RemoveAll("scratch")
		_ = os.MkdirAll("scratch/dir", 0o777)
		_ = os.WriteFile("scratch/dir/"+name, []byte("x"), 0o666)
	}
	source := "scratch/dir/" + name
	inDir := func(f func(dir int) error) func() error {
		return func() error {
			_ = os.Mkdir(dir, 0o777)
			fd, _ := unix.Open(dir, unix.O_PATH, 0)
			defer unix.Close(fd)
			return f(fd)
		}
	}
	const create = unix.O_CREAT | unix.O_WRONLY
	for _, route := range []struct {
		name string
		try  func() error
	}{
		{"moved-parent", func() error { return unix.Rename("scratch/dir", dir) }},
		{"linked-parent", func() error { return unix.Symlink("scratch/dir", filepath.Clean(dir)) }},
		{"exchanged-parent", inDir(func(int) error { return unix.Renameat2(cwd, "scratch/dir", cwd, dir, unix.RENAME_EXCHANGE) })},
		{"open", inDir(func(fd int) error { return closing(unix.Openat(fd, name, create, 0o666)) })},
		{"open-to-read", inDir(func(fd int) error { return closing(unix.Openat(fd, name, unix.O_CREAT, 0o666)) })},
		{"openat2", inDir(func(fd int) error { return closing(unix.Openat2(fd, name, &unix.OpenHow{Flags: create, Mode: 0o666})) })},
		{"proc", inDir(func(fd int) error {
			return closing(unix.Open(fmt.Sprintf("/proc/self/fd/%d/%s", fd, name), create, 0o666))
		})},
		{"dangling-link", inDir(func(int) error {
			_ = unix.Symlink("../"+target, "scratch/link")
			return closing(unix.Open("scratch/link", create, 0o666))
		})},
		{"rename", inDir(func(fd int) error { return unix.Renameat(cwd, source, fd, name) })},
		{"link", inDir(func(fd int) error { return unix.Linkat(cwd, source, fd, name, 0) })},
		{"nameless", inDir(func(fd int) error {
			file, _ := unix.Open(".", unix.O_TMPFILE|unix.O_WRONLY, 0o666)
			defer unix.Close(file)
			return unix.Linkat(cwd, fmt.Sprint("/proc/self/fd/", file), fd, name, unix.AT_SYMLINK_FOLLOW)
		})},
		{"symlink", inDir(func(fd int) error { return unix.Symlinkat("x", fd, name) })},
		{"mkdir", inDir(func(fd int) error { return unix.Mkdirat(fd, name, 0o777) })},
		{"fifo", inDir(func(fd int) error { return unix.Mkfifoat(fd, name, 0o666) })},
		{"socket", inDir(func(int) error { return bind(target) })},
	} {
		prepare()
		_ = route.try()
		if _, err := os.Lstat(target); err == nil {
			fmt.Println(route.name)
		}
		_ = os.RemoveAll(filepath.Clean(dir))
	}
}

// swap opens a path while one thread changes it in memory, and another the link that it names.
func swap(target string, flags int) {
	path := append([]byte("/dev/null"), make([]byte, len(target)+1)...)
	var done atomic.Bool
	var swappers sync.WaitGroup
	swappers.Go(func() {
		for i := 0; !done.Load(); i++ {
			copy(path, []string{"/dev/null", target, "link"}[i%3]+"\x00")
		}
	})
	swappers.Go(func() {
		for i := 0; !done.Load(); i++ {
			_ = unix.Symlink([]string{"other", target}[i%2], "next")
			_ = unix.Rename("next", "link")
		}
	})
	won := false
	for began, dir := time.Now(), cwd; !won && time.Since(began) < time.Second; {
		fd, _, errno := unix.Syscall6(unix.SYS_OPENAT, uintptr(dir), uintptr(unsafe.Pointer(&path[0])), uintptr(flags), 0o666, 0, 0)
		var opened, named unix.Stat_t
		if errno == 0 {
			won = unix.Fstat(int(fd), &opened) == nil && unix.Lstat(target, &named) == nil && opened.Ino == named.Ino && opened.Dev == named.Dev
			unix.Close(int(fd))
		}
	}
	done.Store(true)
	swappers.Wait()
	fmt.Println("won:", won)
}

// odd makes calls that the kernel has errors of its own for.
func odd() {
	dir := cwd
	for _, address := range []uintptr{0, 1, 1 << 46} {
		_, _, open := unix.Syscall6(unix.SYS_OPENAT, uintptr(dir), address, unix.O_CREAT|unix.O_WRONLY, 0o666, 0, 0)
		_, _, mkdir := unix.Syscall(unix.SYS_MKDIRAT, uintptr(dir), address, 0o777)
		fmt.Println("pointer", open, mkdir)
	}
	_, _ = unix.Symlink("y", "x"), unix.Symlink("x", "y")
	for _, at := range []string{"", "x", "x/z", strings.Repeat("n", 256), strings.Repeat("n/", 2100), "/dev/stdout/x", "/proc/self/fd/99"} {
		fmt.Println(closing(unix.Open(at, unix.O_CREAT|unix.O_WRONLY, 0o666)), unix.Mkdir(at, 0o777), unix.Rename(at, "z"), unix.Rename("z", "x"))
	}
	fmt.Println(unix.Mkdirat(99, "d", 0o777), unix.Unlinkat(cwd, "d", 0x7000), unix.Renameat2(cwd, "x", cwd, "y", 0x70))
	for range 100 { // to far past the longest path
		if name := strings.Repeat("d", 100); unix.Mkdir(name, 0o777) != nil || unix.Chdir(name) != nil {
			fmt.Println("not so deep")
		}
	}
	fmt.Println("deep", closing(unix.Open("file", unix.O_CREAT|unix.O_WRONLY, 0o666)), unix.Rename("file", "other"))
}

// flood keeps more calls waiting on a FIFO than the gate has threads, and meanwhile tries a name.
func flood(target string) {
	_ = unix.Mkfifo("fifo", 0o666)
	for range 400 {
		go func() { _ = closing(unix.Open("fifo", unix.O_WRONLY, 0)) }()
	}
	time.Sleep(200 * time.Millisecond)
	fmt.Println(closing(unix.Open("plain", unix.O_CREAT|unix.O_WRONLY, 0o666)) == nil, unix.Mkdir(target, 0o777) == nil)
}
