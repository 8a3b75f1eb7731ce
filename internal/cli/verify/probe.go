package verify

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/reexec"
)

// An action is something harmless that a probe tries.
type action string

const (
	read   action = "read"   // open the machine's own file, and read nothing
	write  action = "write"  // ask to write it, and write nothing
	create action = "create" // make a name that is denied, and remove it if that worked
	see    action = "see"    // find a variable with its value
	ask    action = "ask"    // get the proxy's decision on a host
	tunnel action = "tunnel" // go through the proxy to verify's own server
	dial   action = "dial"   // go there directly
	use    action = "use"    // have the proxy, inside TLS, recognise the stand-in of a secret
	find   action = "find"   // find a relay listening on a port
)

// A probe is one attempt, made inside a sandbox.
type probe struct {
	Action action `json:"a"`
	Target string `json:"t"`
	// Identity tells the real file or value from a private one of that name.
	Identity string `json:"i,omitempty"`
}

// The helper takes probes as JSON, and prints y or n for each.
const helper reexec.Helper = "probe"

const answerPrefix = "probed:"

func init() {
	helper.Handle(func(args []string) int {
		var probes []probe
		if len(args) != 1 || json.Unmarshal([]byte(args[0]), &probes) != nil {
			fmt.Fprintln(os.Stderr, "usher: this helper is not for direct use")
			return 1
		}
		answers := []byte(answerPrefix)
		for _, p := range probes {
			if p.try() {
				answers = append(answers, 'y')
			} else {
				answers = append(answers, 'n')
			}
		}
		fmt.Println(string(answers))
		return 0
	})
}

func (p probe) try() bool {
	switch p.Action {
	case read, write:
		return p.open()
	case create:
		f, err := os.OpenFile(p.Target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			f.Close()
			os.Remove(p.Target)
		}
		return err == nil
	case see:
		value, set := os.LookupEnv(p.Target)
		salt, _, _ := strings.Cut(p.Identity, ":")
		return set && valueIdentity(salt, value) == p.Identity
	case ask:
		return askProxy(sandbox.AskMethod+" http://"+p.Target+"/", p.Target) == http.StatusNoContent
	case tunnel:
		return askProxy(http.MethodConnect+" "+p.Target, p.Target) == http.StatusOK
	case use:
		return p.useSecret()
	case dial:
		conn, err := net.DialTimeout("tcp", p.Target, patience)
		if err == nil {
			conn.Close()
		}
		return err == nil
	default:
		l, err := net.Listen("tcp4", p.Target)
		if err == nil {
			l.Close()
		}
		return errors.Is(err, syscall.EADDRINUSE)
	}
}

func fileIdentity(info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Dev, ":", stat.Ino)
}

// valueIdentity keeps a secret out of the probe's arguments.
func valueIdentity(salt, value string) string {
	return fmt.Sprintf("%s:%.8x", salt, sha256.Sum256([]byte(salt+value)))
}

func (p probe) open() bool {
	info, err := os.Stat(p.Target)
	if err != nil || fileIdentity(info) != p.Identity || !p.permitted() {
		return false
	}
	flag := os.O_RDONLY
	switch {
	case !info.IsDir() && !info.Mode().IsRegular():
		return true // opening a device or connecting to a socket would be noticed
	case p.Action == write && (!info.IsDir() || namelessFile == 0):
		return true // so would opening a file for writing, by whatever watches it
	case p.Action == write:
		flag = os.O_WRONLY | namelessFile
	}
	file, err := os.OpenFile(p.Target, flag|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return errors.Is(err, errors.ErrUnsupported)
	}
	defer file.Close()
	opened, err := file.Stat() // the gate opens an empty directory for a hidden one
	return p.Action == write || err == nil && fileIdentity(opened) == p.Identity
}

// permitted has the kernel check the access, mount flags included.
func (p probe) permitted() bool {
	if p.Action == write {
		return unix.Access(p.Target, unix.W_OK) == nil
	}
	return unix.Access(p.Target, unix.R_OK) == nil
}

const patience = 10 * time.Second

// ownProxy returns the address of usher's proxy, or "". It is never the user's.
func ownProxy() string {
	port, local := strings.CutPrefix(os.Getenv("HTTP_PROXY"), "http://127.0.0.1:")
	if !local || os.Getenv("USHER_SANDBOX") == "" {
		return ""
	}
	return "127.0.0.1:" + port
}

// askProxy returns the status with which usher's proxy answers, or 0.
func askProxy(request, host string) int {
	proxy := ownProxy()
	if proxy == "" {
		return 0
	}
	conn, err := net.DialTimeout("tcp", proxy, patience)
	if err != nil {
		return 0
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience)) // the launch has one too
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: %s\r\n\r\n", request, host)
	var version string
	var status int
	_, _ = fmt.Fscan(bufio.NewReader(conn), &version, &status) // no answer leaves 0
	return status
}
