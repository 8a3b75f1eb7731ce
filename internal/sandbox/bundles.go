package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sys/dirs"
)

// trustAuthority points each client's variable at a bundle of what that client
// trusted before, plus the sandbox's authority.
func (s *Sandbox) trustAuthority() error {
	dir, err := s.claimBundles()
	if err != nil {
		return err
	}
	own := dirs.Environ(s.Policy().Environ(s.at.Env))
	before := map[string]string{"": egress.SystemBundle()} // by variable
	bundles := make(map[string]string)                     // by the file that each extends
	for _, v := range egress.TrustVariables {
		base := s.readablePath(own.Get(v.Name))
		if !v.Adds {
			base = cmp.Or(base, before[v.Otherwise])
		}
		before[v.Name] = base
		if bundles[base] == "" {
			bundles[base] = filepath.Join(dir, strconv.Itoa(len(bundles))+".pem")
			if err := os.WriteFile(bundles[base], append(s.proxy.Authority(), egress.ReadCertificates(base)...), 0o600); err != nil {
				return err
			}
		}
		s.setEnv = append(s.setEnv, v.Name+"="+bundles[base])
	}
	return nil
}

// readablePath returns the real path of a file that commands can read, or "".
func (s *Sandbox) readablePath(path string) string {
	if path == "" {
		return ""
	}
	path = paths.New().Find(s.at.Dirs.Abs(path, s.at.StartDir())).Path
	if access, _ := s.Policy().Access(path); !access.Real() {
		return ""
	}
	return path
}

// claimBundles returns a new directory, which is locked until the sandbox closes.
func (s *Sandbox) claimBundles() (string, error) {
	parent := paths.New().Find(s.at.BundlesDir()).Path
	removeAbandoned(parent)
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return "", err
	}
	s.onClose(func() error { return os.RemoveAll(dir) })
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	s.closeWith(lock)
	return dir, syscall.Flock(int(lock.Fd()), syscall.LOCK_SH)
}

// removeAbandoned removes the bundles that a killed usher left.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || time.Since(info.ModTime()) < time.Minute { // it may be about to be locked
			continue
		}
		if dir, err := os.Open(filepath.Join(parent, entry.Name())); err == nil {
			if syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
				_ = os.RemoveAll(dir.Name())
			}
			dir.Close()
		}
	}
}
