//go:build unix

package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/sys/reexec"
	"github.com/usher/usher/internal/sys/wire"
)

// Confiner is the part of a jail that a backend adds inside the supervisor.
type Confiner interface {
	// Apply makes the jail match a plan.
	Apply(jail.Plan) error
	// Wrap returns what to execute in place of a program and its arguments.
	Wrap(program string, argv []string) (string, []string)
	// Remove removes the machine's own socket at path, if nothing listens on it.
	Remove(path string)
}

// NoConfiner is the Confiner of a supervisor that has none of its own to build.
type NoConfiner struct{}

// Apply implements Confiner.
func (NoConfiner) Apply(jail.Plan) error { return nil }

// Wrap implements Confiner.
func (NoConfiner) Wrap(program string, argv []string) (string, []string) { return program, argv }

// Remove implements Confiner.
func (NoConfiner) Remove(path string) { RemoveStale(path) }

// A Config says how a backend wants commands to be started.
type Config struct {
	// Self is the path of usher's program, as commands will see it.
	Self string
	// Restrict strips commands of capabilities and filters their system calls.
	Restrict bool
	// Confiner is called once, before any command's files have arrived.
	Confiner func() (Confiner, error)
}

type server struct {
	gateState
	questions questions
	confiner  Confiner
	commands  *commands
	broken    error       // why no jail can be made here
	applied   atomic.Bool // commands may start
	orphan    string
	kept      []*os.File
	dials     chan struct{} // a token for each one under way
}

const (
	maxDials = 512 // each can hold a thread for seconds
	maxKept  = 16
	maxError = 64 << 10
)

// Main runs the supervisor until its client closes it or goes away.
func Main(config Config) int {
	inherited := closeInheritedFiles()
	conn, err := wire.FromFile(os.NewFile(reexec.SocketFD, "client"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "usher: this helper is not for direct use:", err)
		return 1
	}
	s := &server{commands: newCommands(config), broken: inherited, dials: make(chan struct{}, maxDials)}
	s.questions.conn, s.questions.waiting = conn, make(map[uint64]chan jail.Answer)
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
	confiner, err := config.Confiner()
	s.confiner, s.broken = confiner, cmp.Or(err, s.broken, s.commands.ready())
	withstandSignals()
	s.serve(conn, true)
	s.commands.killAll()
	if s.orphan != "" && s.broken == nil {
		s.confiner.Remove(s.orphan)
	}
}

// serve answers one connection. Only the owner, which started the supervisor,
// may change or end the jail.
func (s *server) serve(conn *wire.Conn, owner bool) {
	defer conn.Close()
	client := s.commands.newClient(conn, owner)
	for {
		var req Request
		files, err := conn.Receive(&req)
		switch {
		case errors.Is(err, wire.ErrFilesLost):
			answer(conn, req, err)
		case err != nil:
			client.killRunning()
			return
		case owner && req.Op == OpOrphan:
			s.orphan = req.Path
		case owner && req.Op == OpKeepOpen && len(s.kept) < maxKept:
			s.kept = append(s.kept, files...)
		case owner && req.Op == OpBound:
			s.commands.spawner.bounds = jail.Bounds{Groups: files, Processes: req.Processes}
			answer(conn, req, nil)
		case owner && req.Op == OpAnswer && req.Answer != nil:
			s.questions.answer(req.ID, *req.Answer)
		case owner && req.Op == OpResume:
			s.commands.resume()
		case owner && req.Op == OpPause:
			go func() { answer(conn, req, Catch(s.commands.pause)) }() // a revoke must not wait for it
		case owner && req.Op == OpRetire:
			go func() {
				s.commands.awaitIdle()
				conn.Close()
			}()
		case owner && req.Op == OpClose:
			s.orphan = ""
			s.commands.killAll()
			answer(conn, req, nil)
			return
		case req.Op == OpDial || req.Op == OpKill: // these can take a while
			go s.handle(client, req, files)
		default:
			s.handle(client, req, files)
		}
	}
}

func (s *server) handle(client *client, req Request, files []*os.File) {
	var out []*os.File
	err := Catch(func() (err error) {
		switch {
		case s.broken != nil:
			err = &jail.UnavailableError{Cause: s.broken.Error()}
		case client.owner && req.Op == OpApply && req.Plan != nil:
			if err = req.Plan.Validate(); err == nil {
				err = s.apply(*req.Plan)
			}
			s.applied.CompareAndSwap(false, err == nil)
		case !s.applied.Load():
			err = errors.New("the jail has no plan yet")
		default:
			out, err = s.perform(client, req, files)
		}
		return err
	})
	wire.CloseAll(files)
	answer(client.conn, req, err, out...)
	wire.CloseAll(out)
}

// Catch turns a panic in f into an error. Package panics does that for the rest
// of usher, but its imports would delay a jail's start.
func Catch(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("a bug in usher's supervisor: %v; please report it", value)
		}
	}()
	return f()
}

func (s *server) perform(client *client, req Request, files []*os.File) ([]*os.File, error) {
	switch req.Op {
	case OpStart:
		return nil, client.start(req, files, s.confiner)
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
		s.addTerminal(master)
		return []*os.File{master, slave}, nil
	case OpListen:
		return s.listen(req.Port)
	case OpSocket:
		return socket(req.Socket[0], req.Socket[1], req.Socket[2], func(int) error { return nil })
	case OpDial:
		select {
		case s.dials <- struct{}{}:
			defer func() { <-s.dials }()
			return dial(req.Port)
		default:
			return nil, fmt.Errorf("%d connections to the sandbox's servers are already waiting", maxDials)
		}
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
			s.serve(conn, false)
		}()
		return []*os.File{far}, nil
	default:
		return nil, errors.New("unknown request; is another version of usher running this sandbox?")
	}
}

func answer(conn *wire.Conn, req Request, err error, files ...*os.File) {
	r := Reply{ID: req.ID}
	if err != nil {
		r.Err, r.Unavailable = fmt.Sprintf("%.*s", maxError, err), errors.As(err, new(*jail.UnavailableError))
		if start := new(jail.StartError); errors.As(err, &start) {
			r.Status = start.Status
		}
	}
	_ = conn.Send(r, files...) // the read loop notices a client that has gone
}
