package serve

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
)

// Scope says where a change is saved. By default that is for the workspace.
type Scope struct {
	User   bool `json:"user"`
	NoSave bool `json:"noSave"`
	Only   bool `json:"only"` // for this sandbox alone, and not saved
}

// DirParams are the params of dirs/add and dirs/remove.
type DirParams struct {
	Path     string `json:"path"`
	ReadOnly bool   `json:"readOnly"`
	Scope
}

type portParams struct {
	Port   string `json:"port"` // PORT, or OUTSIDE:INSIDE
	Remove bool   `json:"remove"`
	Scope
}

type hostParams struct {
	Host string `json:"host"`
	Scope
}

// A ChangeResult is the result of adding or removing a directory or host.
type ChangeResult struct {
	Message  string `json:"message"`
	Confined bool   `json:"confined"`
	Digest   string `json:"digest"`
}

type dirList struct {
	Dirs     []policy.Rule `json:"dirs"`
	Confined bool          `json:"confined"`
}

// AddDir is dirs/add.
func AddDir(ctx context.Context, sb *sandbox.Sandbox, p DirParams) (ChangeResult, error) {
	if p.ReadOnly {
		return p.change(ctx, sb, policy.Read, false, p.Path)
	}
	return p.change(ctx, sb, policy.Write, false, p.Path)
}

func (s Scope) change(ctx context.Context, sb *sandbox.Sandbox, kind policy.Kind, remove bool, target string) (ChangeResult, error) {
	switch {
	case target == "" && kind == policy.Host:
		return ChangeResult{}, invalid("host is required")
	case target == "":
		return ChangeResult{}, invalid("path is required")
	case s.User && kind == policy.Port:
		return ChangeResult{}, invalid("a port cannot be saved for every workspace")
	case s.User && s.NoSave:
		return ChangeResult{}, invalid("user and noSave exclude each other")
	case s.User && s.Only:
		return ChangeResult{}, invalid("user and only exclude each other")
	}
	outcome, err := sb.Change(ctx, sandbox.Change{Kind: kind, Remove: remove, Targets: []string{target}, User: s.User, NoSave: s.NoSave, Only: s.Only})
	return changed(sb, outcome, err)
}

func changed(sb *sandbox.Sandbox, outcome sandbox.Outcome, err error) (ChangeResult, error) {
	if err != nil { // a part may have been done
		return ChangeResult{}, errors.New(strings.TrimSpace(outcome.String() + "\n" + err.Error()))
	}
	report := sb.Report()
	return ChangeResult{outcome.String(), report.Confined, report.Digest}, nil
}

type whyParams struct {
	Access string `json:"access"`
	Target string `json:"target"`
}

func (s *server) why(p whyParams) (any, error) {
	switch {
	case p.Target == "":
		return nil, invalid("target is required")
	case slices.Contains([]string{"read", "write", "net", "env"}, p.Access):
		return s.sb.Why(sandbox.Question{Access: p.Access, Target: p.Target})
	}
	return nil, invalid("access must be read, write, net or env")
}

// A notice is the params of a notification about the sandbox.
type notice struct {
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	Digest  string `json:"digest,omitempty"`
	Path    string `json:"path,omitempty"`
	Host    string `json:"host,omitempty"`
	Port    int    `json:"port,omitempty"`
}

// maxNotices is how many denials and alerts wait for a slow client, which
// must not hold up the sandbox. Later ones are only in the log.
const maxNotices = 256

// relayEvents notifies the client until the returned function is called.
func (s *server) relayEvents() (stop func()) {
	// Changes have a queue of their own, so a flood of denials cannot hide one.
	changes, others := make(chan sandbox.Event, maxNotices), make(chan sandbox.Event, maxNotices)
	unsubscribe := s.sb.Subscribe(func(e sandbox.Event) {
		queue := others
		switch e.Kind {
		case sandbox.Changed:
			queue = changes
		case sandbox.Denied, sandbox.Alert:
		default:
			return
		}
		select {
		case queue <- e:
		default:
		}
	})
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case e := <-changes:
				s.conn.Notify("policy/changed", notice{Message: e.Message, Digest: s.sb.Report().Digest})
			case e := <-others:
				s.conn.Notify("policy/"+string(e.Kind), notice{Message: e.Message, Hint: e.Hint, Path: e.Path, Host: e.Host, Port: e.Port})
			case <-stopping:
				if len(changes)+len(others) == 0 {
					return
				}
			}
		}
	}()
	return func() {
		unsubscribe()
		close(stopping)
		<-stopped
	}
}
