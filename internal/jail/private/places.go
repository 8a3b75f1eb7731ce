//go:build unix

package private

import (
	"errors"
	"path"
	"sync"

	"github.com/usher/usher/internal/jail"
)

// Places are the private directories of a jail that has no mounts. Commands find
// them through variables, at their real paths.
type Places struct {
	*Scratch

	mu     sync.Mutex
	mounts map[string]jail.Mount
}

// Follow leads ~/name in the private home to what a plan has at that name.
func (p *Places) Follow(plan jail.Plan) error {
	mounts := make(map[string]jail.Mount, len(plan.Mounts))
	for _, m := range plan.Mounts {
		mounts[m.Path] = m
	}
	p.mu.Lock()
	p.mounts = mounts
	p.mu.Unlock()
	var errs []error
	add := func(at, target string) {
		if parent := jail.Enclosing(mounts, at); parent.Kind.Private() {
			errs = append(errs, Link(p.Source(parent), at[len(parent.Path)+1:], target))
		}
	}
	for _, m := range plan.Mounts {
		add(m.Path, m.Path)
	}
	for _, link := range plan.Links {
		add(link.Path, link.Target)
	}
	return errors.Join(errs...)
}

// Locate implements a part of backend.Jail.
func (p *Places) Locate(at string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	m, mounted := p.mounts[at]
	if !mounted {
		m = jail.Enclosing(p.mounts, at)
	}
	if !m.Kind.Private() {
		return at
	}
	return path.Join(p.Source(m), at[len(m.Path):])
}
