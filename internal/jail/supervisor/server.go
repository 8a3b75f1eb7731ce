//go:build unix

package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/reexec"
	"github.com/usher/usher/internal/sigaction"
	"github.com/usher/usher/internal/wire"
)

// Walls is the part of a jail that a backend adds inside the supervisor.
type Walls interface {
	// Apply makes the jail match a plan.
	Apply(jail.Plan) error
	// Wrap returns what to execute in place of a program and its arguments.
	Wrap(program string, argv []string) (string, []string)
	// Remove removes the machine's own socket at path, if nothing listens on it.
	Remove(path string)
}

// NoWalls is the Walls of a supervisor that has none of its own to build.
type NoWalls struct{}

// Apply implements Walls.
func (NoWalls) Apply(jail.Plan) error { return nil }

// Wrap implements Walls.
func (NoWalls) Wrap(program string, argv []string) (string, []string) { return program, argv }

// Remove implements Walls.
func (NoWalls) Remove(path string) { RemoveStale(path) }

// A Config says how a backend wants commands to be started.
type Config struct {
	// Self is the path of usher's program, as commands will see it.
	Self string
	// Restrict strips commands of capabilities and filters their system calls.
	Restrict bool
	// Walls is called once, before any command's files have arrived.
	Walls func() (Walls, error)
}

type server struct {
	walls    Walls
	commands *commands
	broken   error       // why no jail can be made here
	applied  atomic.Bool // commands may start
	orphan   string
	kept     []*os.File
}

// Main runs the supervisor until its client closes it or goes away.
func Main(config Config) int {
	closeStrayFiles()
	conn, err := wire.FromFile(os.NewFile(reexec.SocketFD, "client"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "usher: this helper is not for direct use:", err)
		return 1
	}
	s := &server{commands: newCommands(config)}
	// Initialisation ties us to the main thread. That suits the spawner, while
	// a server there would need a switch of threads for each message.
	go func() {
		defer s.commands.spawner.stop()
		s.run(config, conn)
	}()
	s.commands.spawner.run(config.Restrict)
	return 0
}

func (s *server) run(config Config, conn *wire.Conn) {
	if s.walls, s.broken = config.Walls(); s.broken == nil {
		s.broken = s.commands.ready()
	}
	withstandSignals()
	s.serve(conn)
	s.commands.killAll()
	if s.orphan != "" && s.broken == nil {
		s.walls.Remove(s.orphan)
	}
}

// withstandSignals keeps commands, which share our user, from ending us with
// one. Ignoring signals would be inherited by them.
func withstandSignals() {
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT} {
		// The kernel shields PID 1 from any signal that it has no handler for.
		if os.Getpid() != 1 || !sigaction.Default(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

// closeStrayFiles closes what usher's own parent left open. Ours are all
// marked close-on-exec.
func closeStrayFiles() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > reexec.SocketFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

func (s *server) serve(conn *wire.Conn) {
	defer conn.Close()
	client := s.commands.newClient(conn)
	for {
		var req Request
		files, err := conn.Receive(&req)
		if err != nil {
			client.killRunning()
			return
		}
		switch req.Op {
		case OpOrphan:
			s.orphan = req.Path
		case OpOutlive:
			s.kept = append(s.kept, files...)
		case OpBound:
			s.commands.spawner.bounds = jail.Bounds{Groups: files, Processes: req.Processes}
			answer(conn, req, nil)
		case OpRetire:
			go func() {
				s.commands.awaitIdle()
				conn.Close()
			}()
		case OpClose:
			s.orphan = ""
			s.commands.killAll()
			answer(conn, req, nil)
			return
		case OpDial, OpKill: // these can take a while
			go s.handle(client, req, files)
		default:
			s.handle(client, req, files)
		}
	}
}

func (s *server) handle(client *client, req Request, files []*os.File) {
	var out []*os.File
	var err error
	switch {
	case s.broken != nil:
		err = &jail.UnavailableError{Cause: s.broken.Error()}
	case req.Op == OpApply && req.Plan != nil:
		if err = req.Plan.Validate(); err == nil {
			err = s.walls.Apply(*req.Plan)
		}
		s.applied.CompareAndSwap(false, err == nil)
	case !s.applied.Load():
		err = errors.New("the jail has no plan yet")
	default:
		out, err = s.perform(client, req, files)
	}
	wire.CloseAll(files)
	answer(client.conn, req, err, out...)
	wire.CloseAll(out)
}

func (s *server) perform(client *client, req Request, files []*os.File) ([]*os.File, error) {
	switch req.Op {
	case OpStart:
		return nil, client.start(req, files, s.walls)
	case OpSignal:
		return nil, client.signal(req.Command, syscall.Signal(req.Signal))
	case OpKill:
		return nil, client.kill(req.Command)
	case OpIdle:
		return nil, s.commands.checkIdle()
	case OpTerminal:
		master, slave, err := openTerminal()
		if err != nil {
			return nil, err
		}
		return []*os.File{master, slave}, nil
	case OpListen:
		return listen(req.Port)
	case OpDial:
		return dial(req.Port)
	case OpAttach:
		near, far, err := wire.Pair()
		if err != nil {
			return nil, err
		}
		conn, err := wire.FromFile(near)
		if err != nil {
			far.Close()
			return nil, err
		}
		s.commands.countAttached(1)
		go func() {
			defer s.commands.countAttached(-1)
			s.serve(conn)
		}()
		return []*os.File{far}, nil
	default:
		return nil, errors.New("unknown request; is another version of usher running this sandbox?")
	}
}

func answer(conn *wire.Conn, req Request, err error, files ...*os.File) {
	r := Reply{ID: req.ID}
	if err != nil {
		r.Err, r.Unavailable = err.Error(), errors.As(err, new(*jail.UnavailableError))
		if start := new(jail.StartError); errors.As(err, &start) {
			r.Status = start.Status
		}
	}
	_ = conn.Send(r, files...) // the read loop notices a client that has gone
}
