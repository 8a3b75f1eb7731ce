package agent

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/usher/usher/internal/sys/atomicfile"
	"github.com/usher/usher/internal/sys/rawjson"
)

// StateDir holds the agents' state directories, in the private home.
const StateDir = ".agent-state"

const (
	maxInstances = 64
	maxStateFile = 8 << 20
)

// A state is an agent's state directory. Sandboxes of one workspace share a
// home but not their ports, so each running one claims a numbered directory
// for its configuration; their history is kept in the first.
//
// The sandbox can put anything here. Every access goes through an os.Root, and
// nothing that is read here is used outside.
type state struct {
	root    *os.Root
	lock    *os.File
	name    string   // relative to the home
	history *os.Root // the first directory, which holds what all share
}

func historyDir(agent string) string { return StateDir + "/" + agent + "-1" }

func claimState(home, agent string, history []string) (*state, error) {
	root, err := os.OpenRoot(home)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := makeDir(root, StateDir); err != nil {
		return nil, err
	}
	for n := 1; n <= maxInstances; n++ {
		s, err := tryState(root, fmt.Sprintf("%s/%s-%d", StateDir, agent, n))
		if err != nil {
			return nil, err
		}
		if s == nil {
			continue
		}
		s.history, err = root.OpenRoot(historyDir(agent) + "/.")
		for _, dir := range history {
			err = errors.Join(err, makeDir(root, historyDir(agent)+"/"+dir))
			if n > 1 {
				err = errors.Join(err, s.link(dir, fmt.Sprintf("../%s-1/%s", agent, dir)))
			}
		}
		if err != nil {
			return nil, errors.Join(err, s.close())
		}
		return s, nil
	}
	return nil, fmt.Errorf("%d sandboxes of this workspace run %s, which is the limit; end one", maxInstances, agent)
}

// tryState returns nil if another sandbox holds the directory.
func tryState(home *os.Root, name string) (*state, error) {
	if err := makeDir(home, name); err != nil {
		return nil, err
	}
	root, err := home.OpenRoot(name + "/.") // the dot refuses a pipe
	if err != nil {
		return nil, err
	}
	lock, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	s := &state{root: root, lock: lock, name: name}
	if ok, err := claim(lock); !ok {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// claim reports whether it got the only lock on an open directory. The lock
// ends with the file, or with this process however that ends.
func claim(dir *os.File) (bool, error) {
	err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

func (s *state) close() error {
	if s.history != nil {
		s.history.Close()
	}
	return errors.Join(s.lock.Close(), s.root.Close())
}

// makeDir makes name a directory, in place of anything else by that name.
func makeDir(root *os.Root, name string) error {
	if info, err := root.Lstat(name); err == nil && !info.IsDir() {
		if err := root.Remove(name); err != nil {
			return err
		}
	}
	if err := root.Mkdir(name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// makeParents is makeDir for each directory on the way to name.
func makeParents(root *os.Root, name string) error {
	dir := path.Dir(name)
	if dir == "." {
		return nil
	}
	if err := makeParents(root, dir); err != nil {
		return err
	}
	return makeDir(root, dir)
}

func (s *state) write(name string, data []byte) error {
	if info, err := s.root.Lstat(name); err == nil && info.IsDir() {
		if err := s.root.RemoveAll(name); err != nil {
			return err
		}
	}
	return atomicfile.WriteIn(s.root, name, data, atomicfile.Options{})
}

// writeStandIns writes the agent's file of credentials, or removes the one of
// an earlier launch if there are none. A login made inside is never destroyed.
func (s *state) writeStandIns(name string, credentials rawjson.Object) error {
	old := s.read(name)
	madeInside := len(old) > 0 && !bytes.Contains(rawjson.Encode(old), []byte(standInSuffix))
	switch {
	case len(credentials) == 0 && madeInside:
		return nil
	case len(credentials) == 0:
		return s.root.RemoveAll(name)
	case madeInside:
		if err := s.setAside(name); err != nil {
			return err
		}
	}
	return s.write(name, rawjson.Encode(credentials))
}

func (s *state) setAside(name string) error {
	return s.root.Rename(name, "replaced-"+rand.Text()[:8]+"-"+path.Base(name))
}

// read returns a JSON file that the agent keeps, or an empty object.
func (s *state) read(name string) rawjson.Object { return rawjson.AsObject(readIn(s.root, name)) }

// readIn returns the start of a regular file, or nil.
func readIn(root *os.Root, name string) []byte {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(f, maxStateFile))
	return text
}

func (s *state) list(dir string) []fs.DirEntry {
	f, err := s.root.Open(dir + "/.")
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(maxEntries)
	return entries
}

// link makes name a symbolic link. What the agent made by that name is kept.
func (s *state) link(name, target string) error {
	if err := makeParents(s.root, name); err != nil {
		return err
	}
	info, err := s.root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err == nil && info.Mode()&fs.ModeSymlink != 0:
		err = s.root.Remove(name)
	case err == nil:
		err = s.setAside(name)
	}
	if err != nil {
		return err
	}
	return s.root.Symlink(target, name)
}

// relink replaces the links to files outside that an earlier launch made.
func (s *state) relink(links map[string]string) error {
	for _, dir := range []string{".", "skills", "plugins", "rules", "memories"} {
		for _, entry := range s.list(dir) {
			name := path.Join(dir, entry.Name())
			if target, err := s.root.Readlink(name); err == nil && filepath.IsAbs(target) {
				if err := s.root.Remove(name); err != nil {
					return err
				}
			}
		}
	}
	// Deeper ones first, so that a link to a whole directory has the last word.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(links))) {
		if err := s.link(name, links[name]); err != nil {
			return err
		}
	}
	return nil
}

// clear removes all but the named entries.
func (s *state) clear(keep []string) error {
	entries := s.list(".")
	if len(entries) == maxEntries {
		return fmt.Errorf("%s has %d entries or more, which is the limit", s.name, maxEntries)
	}
	for _, entry := range entries {
		if !slices.Contains(keep, entry.Name()) {
			if err := s.root.RemoveAll(entry.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}
