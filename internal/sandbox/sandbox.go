// Package sandbox is the one door to confinement. It loads the settings,
// resolves the policy, starts the jail with its proxy, applies grants live,
// and closes it all. Every host is a translation onto this package.
package sandbox

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/gitdir"
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/seatbelt"
	"github.com/usher/usher/internal/locate"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/reexec"
)

// A Sandbox is a named, running jail with its proxy and its log.
type Sandbox struct {
	Launcher
	site

	name    string
	started time.Time
	backend backend.Backend
	jail    backend.Jail
	proxy   *egress.Proxy
	events  *events
	watcher *watcher
	agent   *resident
	// privateHome is the directory outside that backs the private home.
	privateHome string
	// setEnv holds the variables that usher itself sets for every command.
	setEnv []string

	scanning   sync.Mutex // lets one update run at a time
	changing   sync.Mutex // held while the policy changes, and never during a scan
	revision   int        // counts the changes that an update must not undo
	granting   []*pendingGrant
	declared   atomic.Pointer[declaration]
	resolved   atomic.Pointer[resolution]
	unenforced atomic.Pointer[error] // why the jail does not match resolved

	closing sync.Mutex
	closers []func() error // run last to first
	ending  atomic.Bool
}

// Open starts a sandbox with no command in it yet. If the policy cannot be
// enforced, it fails.
func Open(ctx context.Context, opts Options) (_ *Sandbox, err error) {
	ahead := startAhead(opts)
	defer ahead.discard()
	s := &Sandbox{started: time.Now()}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if s.site, err = findSite(opts); err != nil {
		return nil, err
	}
	if err := s.makeOwnDirs(); err != nil {
		return nil, err
	}
	// A grant saved from now on finds the socket, and one saved before is read below.
	control, err := s.claimName()
	if err != nil {
		return nil, err
	}
	s.events = newEvents(s.dirs, s.name)
	if err := s.start(ctx, ahead); err != nil {
		return nil, err
	}
	if control != nil {
		s.jail.RemoveIfOrphaned(control.path)
		go s.serveControl(control)
	}
	s.events.emit(Event{Kind: Launched, Message: s.describeLaunch()})
	s.onClose(func() error {
		s.events.emit(Event{Kind: Exited, Message: "closed after " + time.Since(s.started).Round(time.Millisecond).String()})
		return nil
	})
	return s, nil
}

func (s *Sandbox) start(ctx context.Context, ahead *headStart) error {
	s.privateHome = s.homePath()
	if s.checkWorkspace() == nil {
		if err := s.claimHome(); err != nil {
			return err
		}
	}
	d, err := declare(ctx, s.site, s.privateHome)
	if err != nil {
		return err
	}
	if !s.opts.Bare && d.unconfinedBy == "" {
		if err := gitdir.WriteConfig(d.gitRequest(nil), s.privateHome); err != nil {
			d.layers[0].Warn("git", "your git settings are not available inside: %v", err)
		}
	}
	r, err := d.resolve(locate.New())
	if err != nil {
		return err
	}
	d.layers = relaxed(d.layers)
	s.declared.Store(d)
	s.resolved.Store(r)
	plan := s.plan(r)
	var meanwhile sync.WaitGroup
	if d.unconfinedBy == "" {
		meanwhile.Go(func() { s.watcher = s.newWatcher(r) })
	}
	s.backend, s.jail, err = d.confine(ahead, r.Policy, plan)
	if meanwhile.Wait(); err != nil {
		return err
	}
	s.Launcher = Launcher{starter: s.jail, dir: s.startDir(), environ: s.environ, refusals: s.events.refusals, report: s.ReportPanic}
	if err := s.openNetwork(); err != nil {
		return err
	}
	if err := s.openAgent(); err != nil {
		return err
	}
	if !s.Confined() {
		return nil
	}
	if err := s.markWritten(r); err != nil {
		return err
	}
	s.watcher.start()
	return nil
}

func (s *Sandbox) plan(r *resolution) jail.Plan {
	return backend.Build(r.Policy, r.files, r.files.Find(s.privateHome).Path, s.dirs.Home, s.spelled)
}

// environ returns the variables of a command, later entries overriding.
func (s *Sandbox) environ() []string {
	if !s.Confined() {
		return slices.Concat(s.env, s.setEnv)
	}
	base := []string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + s.jail.Locate(s.dirs.Home)}
	return slices.Concat(base, seatbelt.TempEnviron(s.jail.Locate(policy.TempDir)), s.Policy().Environ(s.env), s.setEnv, []string{"USHER_SANDBOX=" + s.name})
}

// Name returns what ps and exec know the sandbox by.
func (s *Sandbox) Name() string { return s.name }

// Workspace returns the real path at which commands start.
func (s *Sandbox) Workspace() string { return s.startDir() }

// Policy returns the policy in force.
func (s *Sandbox) Policy() *policy.Policy { return s.resolved.Load().Policy }

// Confined is false when the user has turned confinement off.
func (s *Sandbox) Confined() bool { return s.declared.Load().unconfinedBy == "" }

// Plugins returns the directories of the plugins to start in this sandbox.
func (s *Sandbox) Plugins() []string { return slices.Clone(s.declared.Load().plugins) }

// Dirs returns the writable roots in force, the workspace among them.
func (s *Sandbox) Dirs() []policy.Rule { return s.Report().Grants(policy.Write) }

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
		s.watcher.close() // its last look must come after the last process
	}
	for _, f := range slices.Backward(s.closers) {
		errs = append(errs, f())
	}
	return errors.Join(errs...)
}
