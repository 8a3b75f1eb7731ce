package private

import (
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// A Ledger removes the mount points and links that a jail needed in the private
// home. Each is listed in a file beside the home before it is made, so a later
// launch can do what a killed usher could not.
//
// Removing a mount point would unmount it in another sandbox that shares the
// home. So each sandbox holds a shared lock on one byte of the file for each
// path that it uses. Byte 0 guards the list.
//
// The zero value is ready. A failure, such as a full disk, leaves an empty
// mount point behind, and never holds up a jail.
type Ledger struct {
	mu      sync.Mutex
	file    *os.File
	home    jail.Mount
	claimed map[string]bool // by path within the home; true if it is left for the next launch
	ended   bool
}

const (
	ledgerName   = "mount-points"
	ledgerHeader = "version 1\n"
	// unsearched stands in the list until the home has been searched for mount
	// points from before there was a ledger.
	unsearched = "."
)

// An entry is what usher makes at a path.
type entry struct {
	link      string // a link's target, or "" for a mount point or its parent
	file      bool
	displaced bool // something else was moved aside for it
}

// Claim notes what a plan needs in the home. Call it before applying the plan.
func (l *Ledger) Claim(plan jail.Plan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(plan.Mounts, func(m jail.Mount) bool { return m.Kind == jail.Home })
	if i < 0 || l.ended {
		return
	}
	first := l.file == nil
	if first {
		l.home, l.claimed = plan.Mounts[i], make(map[string]bool)
		fd, err := unix.Open(path.Join(path.Dir(l.home.Source), ledgerName), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return
		}
		l.file = os.NewFile(uintptr(fd), ledgerName)
	}
	wanted := l.needs(plan)
	maps.DeleteFunc(wanted, func(rel string, _ entry) bool {
		_, held := l.claimed[rel]
		return held
	})
	for rel := range wanted {
		l.claimed[rel] = false
		_ = l.lock(unix.F_RDLCK, byteOf(rel)) // nobody ever holds it for writing
	}
	for _, at := range plan.Usual {
		for rel := l.within(at); rel != "."; rel = path.Dir(rel) {
			l.claimed[rel] = true
		}
	}
	if first || len(wanted) > 0 {
		l.edit(func(listed map[string]entry) {
			l.removeUnused(listed)
			l.listMissing(listed, wanted)
		})
	}
}

// Release removes what no other sandbox uses. The jail must have ended.
func (l *Ledger) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil && !l.ended {
		maps.DeleteFunc(l.claimed, func(_ string, usual bool) bool { return !usual })
		l.edit(func(listed map[string]entry) {
			// Here, so that of two sandboxes that end at once, the later sees no claim.
			_ = unix.FcntlFlock(l.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK, Start: 1})
			l.removeUnused(listed)
		})
		l.file.Close()
	}
	l.ended = true
}

// within returns a path relative to the home, or "." if it is not below it.
func (l *Ledger) within(at string) string {
	if rel, ok := strings.CutPrefix(at, l.home.Path+"/"); ok {
		return rel
	}
	return "."
}

// needs returns the entries that a backend makes in the home for a plan.
func (l *Ledger) needs(plan jail.Plan) map[string]entry {
	kinds := make(map[string]jail.MountKind)
	wanted := make(map[string]entry)
	add := func(at string, e entry) {
		if jail.Enclosing(kinds, at) != jail.Home {
			return
		}
		for rel := l.within(at); rel != "."; rel, e = path.Dir(rel), (entry{}) {
			wanted[rel] = e
		}
	}
	for _, m := range plan.Mounts {
		kinds[m.Path] = m.Kind
		add(m.Path, entry{file: m.File})
	}
	for _, link := range plan.Links {
		add(link.Path, entry{link: link.Target})
	}
	return wanted
}

// listMissing lists the entries that are about to be made.
func (l *Ledger) listMissing(listed, wanted map[string]entry) {
	for rel, e := range wanted {
		if old, ok := listed[rel]; ok && old.link == e.link && old.file == e.file {
			continue
		}
		at := path.Join(l.home.Source, rel)
		info, err := os.Lstat(at)
		if err == nil && e.fits(at, info) {
			continue
		}
		e.displaced = err == nil
		listed[rel] = e
	}
}

func (e entry) fits(at string, info fs.FileInfo) bool {
	switch {
	case e.link != "":
		target, _ := os.Readlink(at)
		return target == e.link
	case e.file:
		return info.Mode().IsRegular()
	default:
		return info.IsDir()
	}
}

func (l *Ledger) removeUnused(listed map[string]entry) {
	if _, pending := listed[unsearched]; pending {
		found := findLeftovers(l.home)
		if len(found) == 0 || !isMountedAnywhere(l.home.Source) { // by an usher that takes no locks
			maps.Copy(found, listed)
			maps.Copy(listed, found)
			delete(listed, unsearched)
		}
	}
	for _, rel := range slices.Backward(slices.Sorted(maps.Keys(listed))) { // each before its parent
		if _, ours := l.claimed[rel]; !ours && rel != unsearched && !l.isClaimedByOthers(rel) {
			remove(l.home.Source, rel, listed[rel])
			delete(listed, rel)
		}
	}
}

func byteOf(rel string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(rel))
	return int64(hash.Sum64()>>2) + 1
}

func (l *Ledger) lock(kind int16, offset int64) error {
	return unix.FcntlFlock(l.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
}

func (l *Ledger) isClaimedByOthers(rel string) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: byteOf(rel), Len: 1}
	return unix.FcntlFlock(l.file.Fd(), unix.F_OFD_GETLK, &lock) != nil || lock.Type != unix.F_UNLCK
}

// edit changes the list under its lock. It gives up on a holder that is suspended.
func (l *Ledger) edit(change func(listed map[string]entry)) {
	for deadline := time.Now().Add(2 * time.Second); l.lock(unix.F_WRLCK, 0) != nil; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return
		}
	}
	defer func() { _ = l.lock(unix.F_UNLCK, 0) }()
	text, err := io.ReadAll(io.NewSectionReader(l.file, 0, 64<<20))
	lines, known := strings.CutPrefix(string(text), ledgerHeader)
	if err != nil || !known && len(text) > 0 {
		return
	}
	const format = "%q %q %t %t\n"
	listed := make(map[string]entry)
	if !known {
		listed[unsearched] = entry{}
	}
	for line := range strings.Lines(lines) {
		var rel string
		var e entry
		if _, err := fmt.Sscanf(line, format, &rel, &e.link, &e.file, &e.displaced); err == nil {
			listed[rel] = e
		}
	}
	before := maps.Clone(listed)
	change(listed)
	if maps.Equal(before, listed) {
		return
	}
	text = []byte(ledgerHeader)
	for rel, e := range listed {
		text = fmt.Appendf(text, format, rel, e.link, e.file, e.displaced)
	}
	if _, err := l.file.WriteAt(text, 0); err == nil {
		_ = l.file.Truncate(int64(len(text))) // a stale line names what is gone already
	}
}
