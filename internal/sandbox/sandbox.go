// Package sandbox is the one door to confinement. It loads the settings,
// resolves the policy, starts the jail with its proxy, applies grants live,
// and closes it all. Every front end is a translation onto this package.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/egress/names"
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/seatbelt"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/event"
	"github.com/usher/usher/internal/sandbox/home"
	"github.com/usher/usher/internal/sandbox/notice"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sandbox/watch"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/reexec"
)

// A Sandbox is a named, running jail with its proxy and its log.
type Sandbox struct {
	Launcher

	at         resolve.Location
	name       string
	started    time.Time
	backend    backend.Backend
	jail       backend.Jail
	proxy      *egress.Proxy
	names      *names.Service // nil where the jail has no network of its own
	events     *event.Bus
	watcher    *watch.Watcher
	agent      *agentSession
	recorder   *recorder   // nil if no checkpoints are taken
	askedModel atomic.Bool // so the agent may have stored a conversation
	// privateHome is the directory outside that backs the private home.
	privateHome string
	// setEnv holds the variables that usher itself sets for every command.
	setEnv []string

	held     holding
	hidden   hiddenFiles
	pidFiles pidFiles

	queue       request.Queue
	attendants  attendants
	unanswered  []Request                    // what the queue held at the end
	relays      map[policy.PortMap]io.Closer // guarded by changing
	secretPorts map[int]bool

	scanning sync.Mutex // lets one update run at a time
	changing sync.Mutex // held while the policy changes, and never during a scan
	revision int        // counts the changes that an update must not undo
	granting []*pendingGrant
	resolved atomic.Pointer[resolve.Resolution]

	closing sync.Mutex
	closers []func() error // run last to first
	ending  atomic.Bool
}

// Open starts a sandbox with no command in it yet. If the policy cannot be
// enforced, it fails.
func Open(ctx context.Context, opts Options) (_ *Sandbox, err error) {
	early := prespawn(opts)
	defer early.discard()
	s := &Sandbox{started: time.Now()}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if s.at, err = resolve.Locate(opts); err != nil {
		return nil, err
	}
	if err := s.at.MakeOwnDirs(); err != nil {
		return nil, err
	}
	if s.name, err = control.Name(s.at); err != nil {
		return nil, err
	}
	// A grant saved from now on finds the socket, and one saved before is read below.
	var socket *control.Socket
	if !opts.Bare {
		if socket, err = control.Listen(s.at, s.name); err != nil {
			return nil, err
		}
		s.closeWith(socket)
	}
	s.events = event.NewBus(s.at.Dirs, s.name)
	if err := s.start(ctx, early); err != nil {
		return nil, err
	}
	if err := s.startCheckpoints(ctx); err != nil {
		return nil, err
	}
	if socket != nil {
		s.jail.RemoveIfOrphaned(socket.Path)
		go socket.Serve(s.handle, s.events)
	}
	s.events.Emit(Event{Kind: Launched, Message: s.describeLaunch()})
	s.onClose(func() error {
		s.events.Emit(Event{Kind: Exited, Message: "closed after " + time.Since(s.started).Round(time.Millisecond).String()})
		return nil
	})
	return s, nil
}

func (s *Sandbox) start(ctx context.Context, early *prespawned) error {
	s.privateHome = home.Path(s.at.Dirs, s.at.HomeOwner())
	if s.at.CheckWorkspace() == nil {
		claim, err := home.Claim(s.at.Dirs, s.at.HomeOwner())
		if err != nil {
			return err
		}
		s.closeWith(claim)
	}
	d, err := resolve.Declare(ctx, s.at, s.privateHome)
	if err != nil {
		return err
	}
	if !d.Options.Bare && d.Confined() {
		d.PrepareHome(s.privateHome)
	}
	r, err := d.Resolve()
	if err != nil {
		return err
	}
	d.Relax()
	s.resolved.Store(r)
	s.prepareCheckpoints(d)
	plan := s.plan(r)
	var meanwhile sync.WaitGroup
	if d.Confined() {
		meanwhile.Go(func() {
			s.watcher = watch.New(watch.Sandbox{Events: s.events, Current: s.resolved.Load, Update: s.reapply, Prepare: s.held.Sync})
		})
	}
	s.backend, s.jail, err = confine(early, r, plan)
	meanwhile.Wait()
	if err != nil {
		return err
	}
	s.Launcher = Launcher{starter: s.jail, dir: s.Workspace(), environ: s.environ, refusals: s.events.Refusals, report: s.ReportPanic}
	if err := s.openNetwork(); err != nil {
		return err
	}
	meanwhile.Go(s.openNames)
	defer meanwhile.Wait()
	if err := s.openAgent(); err != nil || !d.Confined() {
		return err
	}
	if err := r.RecordRemotes(); err != nil {
		return err
	}
	if err := r.MarkWritten(); err != nil {
		return err
	}
	s.openHeld()
	s.watcher.Start(s.jail, Has(s.backend.Name(), jail.LastingCovers))
	s.jail.OnQuestion(s.answerGate)
	if err := s.held.Sync(r.Policy); err != nil || len(s.held.Copies()) == 0 {
		return err
	}
	return s.watcher.Refresh() // to show the copies that earlier launches left
}

// describeLaunch leaves out the command's arguments, which may hold secrets.
func (s *Sandbox) describeLaunch() string {
	parts := []string{s.at.Options.FrontEnd}
	if len(s.at.Options.Command) > 0 {
		parts = append(parts, policy.Quote(s.at.Options.Command[0]))
	}
	how := "backend " + s.backend.Name() + ", policy " + s.Policy().Digest()[:19]
	if !s.Confined() {
		how = "UNCONFINED by " + s.resolved.Load().UnconfinedBy
	}
	return fmt.Sprintf("%s in %s (%s)", strings.Join(parts, " "), s.at.StartDir(), how)
}

// environ returns the variables of a command, later entries overriding.
func (s *Sandbox) environ() []string {
	if !s.Confined() {
		return slices.Concat(s.at.Env, s.setEnv)
	}
	base := []string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + s.jail.Locate(s.at.Dirs.Home)}
	env := dirs.Environ(slices.Concat(base, seatbelt.TempEnviron(s.jail.Locate(policy.TempDir)), s.Policy().Environ(s.at.Env), s.setEnv))
	if !Has(s.backend.Name(), jail.PrivatePaths) {
		s.relocate(env)
	}
	path, own := env.Get("PATH"), filepath.Dir(s.jail.Self())
	if !slices.Contains(filepath.SplitList(path), own) {
		path += ":" + own // so that commands can ask
	}
	return append(env, "PATH="+path, "USHER_PATH="+path, "USHER_SANDBOX="+s.name)
}

// relocate corrects the paths in variables that were set before the backend was known.
func (s *Sandbox) relocate(env []string) {
	for i, entry := range env {
		name, value, _ := strings.Cut(strings.ReplaceAll(entry, jail.SelfPath, s.jail.Self()), "=")
		paths := strings.Split(value, ":")
		for j, at := range paths {
			if policy.Within(at, s.at.Home) && !policy.Within(at, s.at.Dirs.State) {
				paths[j] = s.jail.Locate(at)
			}
		}
		env[i] = name + "=" + strings.Join(paths, ":")
	}
}

// Name returns what ps and exec know the sandbox by.
func (s *Sandbox) Name() string { return s.name }

// Workspace returns the real path at which commands start.
func (s *Sandbox) Workspace() string { return s.at.StartDir() }

// Policy returns the policy in force.
func (s *Sandbox) Policy() *policy.Policy { return s.resolved.Load().Policy }

// Confined is false when the user has turned confinement off.
func (s *Sandbox) Confined() bool { return s.resolved.Load().Confined() }

// Preferences returns the user's, as they were at launch.
func (s *Sandbox) Preferences() settings.Preferences { return s.resolved.Load().Preferences }

// Plugins returns the directories of the plugins to start in this sandbox.
func (s *Sandbox) Plugins() []string { return slices.Clone(s.resolved.Load().Plugins) }

// Dirs returns the writable roots in force, the workspace among them.
func (s *Sandbox) Dirs() []policy.Rule { return s.Report().Grants(policy.Write) }

// Warnings returns what a launch could tell the user.
func (s *Sandbox) Warnings() []policy.Note { return s.resolved.Load().Warnings() }

// Announce returns the lines that tell the user of those warnings that are
// news, the gravest first. The same warnings give no lines again.
func (s *Sandbox) Announce(warnings ...policy.Note) []string {
	return notice.Lines(s.at.Dirs, s.at.Owner(), warnings)
}

// Subscribe calls f for each event until it is cancelled, as event.Bus describes.
func (s *Sandbox) Subscribe(f func(Event)) (cancel func()) { return s.events.Subscribe(f) }

// OnAlert calls f for each alert until the sandbox closes. Nothing waits for it.
func (s *Sandbox) OnAlert(f func(Event)) {
	if missed, ok := s.checkpointProblem(); ok {
		f(missed)
	}
	stop := s.events.OnAlert(f)
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.ending.Load() {
		stop()
		return
	}
	s.closers = slices.Insert(s.closers, 0, func() error { // last of all, as closing may raise an alert
		stop()
		return nil
	})
}

// ReportPanic logs a bug that was met while serving the sandbox, and alerts the user.
func (s *Sandbox) ReportPanic(bug *panics.Error) { s.events.ReportPanic(bug) }

// Helper returns the argv that runs usher itself inside, as a helper.
func (s *Sandbox) Helper(h reexec.Helper, args ...string) []string {
	return append([]string{s.jail.Self(), h.Arg()}, args...)
}

// onClose adds work to Close, or does it at once if Close has run.
func (s *Sandbox) onClose(f func() error) {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.ending.Load() {
		_ = f() // whoever closed the sandbox has had its answer
		return
	}
	s.closers = append(s.closers, f)
}

func (s *Sandbox) closeWith(c io.Closer) { s.onClose(c.Close) }

// Close ends every process in the sandbox and frees what it holds.
func (s *Sandbox) Close() error {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.ending.Swap(true) {
		return nil
	}
	var errs []error
	if s.jail != nil {
		errs = append(errs, s.jail.Close())
	}
	if s.watcher != nil {
		s.locked(func() {}) // waits for a change that began before the end
		s.watcher.Close()   // its last look must come after the last process
	}
	s.announceHeld()
	for _, f := range slices.Backward(s.closers) {
		errs = append(errs, f())
	}
	return errors.Join(errs...)
}
