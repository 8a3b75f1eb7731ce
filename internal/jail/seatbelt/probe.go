package seatbelt

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/sys/reexec"
)

const probeHelper reexec.Helper = "seatbelt-probe"

func init() { probeHelper.Handle(probe) }

// confined is what the probe prints when the profile holds.
const confined = "write inside: yes, write outside: no, connect to an open port: yes, connect to another: no"

func probe(args []string) int {
	if len(args) != 4 {
		fmt.Fprintln(os.Stderr, "usher: this helper is not for direct use")
		return 1
	}
	answer := map[bool]string{true: "yes", false: "no"}
	write := func(dir string) string {
		f, err := os.CreateTemp(dir, "probe")
		if err == nil {
			f.Close()
			os.Remove(f.Name())
		}
		return answer[err == nil]
	}
	connect := func(address string) string {
		conn, err := net.DialTimeout("tcp4", address, 10*time.Second)
		if err == nil {
			conn.Close()
		}
		return answer[err == nil]
	}
	fmt.Printf("write inside: %s, write outside: %s, connect to an open port: %s, connect to another: %s\n",
		write(args[0]), write(args[1]), connect(args[2]), connect(args[3]))
	return 0
}

// prove runs the probe under the real profile, with one more port. Each denial
// has a twin that must succeed, so a probe that can do nothing proves nothing.
func (j *profiled) prove() error {
	open, err := listen()
	if err != nil {
		return err
	}
	defer open.Close()
	other, err := listen()
	if err != nil {
		return err
	}
	defer other.Close()
	j.ports[open.port()] = true
	err = j.save()
	delete(j.ports, open.port())
	if err != nil {
		return err
	}
	said, err := j.output(j.Self(), probeHelper.Arg(), j.places.Temp(), j.places.Dir, open.Addr().String(), other.Addr().String())
	if err != nil || said != confined {
		return &jail.UnavailableError{
			Cause: "the profile did not hold when it was tried (" + errors.Join(errors.New(said), err).Error() + ")",
			Fix:   "start usher outside any other sandbox, as macOS allows none inside another",
		}
	}
	return j.save()
}

func (j *profiled) output(argv ...string) (string, error) {
	near, far, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer near.Close()
	process, err := j.Jail.Start(jail.Spec{Argv: argv, Dir: "/", Stdio: [3]*os.File{nil, far, far}})
	far.Close()
	if err != nil {
		return "", err
	}
	defer process.Kill() //nolint:errcheck // it has exited, unless it hung
	_ = near.SetReadDeadline(time.Now().Add(time.Minute))
	said, err := io.ReadAll(io.LimitReader(near, 1024))
	return strings.TrimSpace(string(said)), err
}
