package hub_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

// A smallDisk is a file system of 4 MiB, in a mount namespace of its own.
type smallDisk struct {
	t      *testing.T
	w      *kit.World
	holder int    // the process that keeps the namespace
	path   string // in the namespace
	seen   string // the same directory, as the test reaches it
}

func newSmallDisk(t *testing.T) smallDisk {
	w := kit.NewWorld(t, kit.Ordinary())
	path := w.Mkdir(w.Outside, "disk")
	const script = `mount -t tmpfs -o size=4m none "$0" && echo mounted && exec "$@"`
	mount := []string{"--user", "--map-root-user", "--mount", "sh", "-c", script, path}
	if r := w.Finish(w.Program("unshare", append(mount, "true")...)); r.Code != 0 {
		kit.Unavailable(t, "cannot make a small file system: "+r.Stderr)
	}
	holder := hubtest.Start(t, w.Program("unshare", append(mount, "sleep", "3600")...))
	holder.Await("mounted")
	pid := holder.Cmd.Process.Pid
	return smallDisk{t, w, pid, path, fmt.Sprintf("/proc/%d/root%s", pid, path)}
}

func (d smallDisk) usher(args ...string) *exec.Cmd {
	enter := []string{"--target", fmt.Sprint(d.holder), "--user", "--mount", "--preserve-credentials", kit.Binary(d.t)}
	return d.w.Program("nsenter", append(enter, args...)...)
}

func (d smallDisk) hubCommand() *exec.Cmd {
	return d.usher("hub", "--listen", "127.0.0.1:0", "--open-registration", "--db", d.path+"/hub.db")
}

func (d smallDisk) startHub() *hubtest.Process { return hubtest.Start(d.t, d.hubCommand()) }

// leave fills the disk but for that many bytes.
func (d smallDisk) leave(room int) {
	fill := d.w.Program("nsenter", "--target", fmt.Sprint(d.holder), "--user", "--mount", "--preserve-credentials",
		"sh", "-c", `cat /dev/zero >"$0"; truncate -s "-$1" "$0"`, d.path+"/ballast", fmt.Sprint(room))
	if r := d.w.Finish(fill); r.Code != 0 {
		d.t.Fatal(r.Stderr)
	}
}

func (d smallDisk) free() { must(d.t, os.Remove(d.seen+"/ballast")) }

func (d smallDisk) wantFull(r kit.Result) {
	d.t.Helper()
	if r.Code != 1 || !strings.Contains(r.Stderr, "the disk is full; make room") || !strings.Contains(r.Stderr, d.path) {
		d.t.Errorf("status %d, %s", r.Code, r.Stderr)
	}
}

func TestAHubRestartedOnAFullDiskServesReadsOrNamesTheDisk(t *testing.T) {
	disk := newSmallDisk(t)
	hub := disk.startHub()
	owner := hub.Client().Register("owner") // no admin, so each start wants to store a setup link
	pod := owner.Pod("Demo")
	owner.Say(pod, "kept")
	hub.Stop(syscall.SIGKILL)
	disk.leave(0)

	hub = disk.startHub()
	owner.URL = hub.Client().URL
	expect(t, owner.Do("GET /api/messages/"+pod, ""), "0.content", "kept")
	owner.Refused(http.StatusInsufficientStorage, "disk_full", "POST /api/messages/"+pod, `{"content": %q}`, strings.Repeat("x", core.MaxMessage))
	if r := disk.w.Finish(disk.usher("hub", "backup", "--db", disk.path+"/hub.db", disk.w.Workspace+"/elsewhere.db")); r.Code != 0 {
		t.Errorf("a backup to another disk: %s", r.Stderr)
	}
	disk.free()
	hub.Stop(syscall.SIGTERM) // which removes the index that SQLite needs even to read

	disk.leave(0)
	disk.wantFull(disk.w.Finish(disk.hubCommand()))
	disk.wantFull(disk.w.Finish(disk.usher("hub", "backup", "--db", disk.path+"/hub.db", disk.w.Workspace+"/second.db")))
	disk.free()
	owner.URL = disk.startHub().Client().URL
	expect(t, owner.Do("GET /api/messages/"+pod, ""), "#", "1", "0.content", "kept")
}

func TestABackupToAFillingDiskIsWholeOrAbsent(t *testing.T) {
	disk := newSmallDisk(t)
	source, file := disk.w.Workspace+"/hub.db", disk.path+"/backup.db"
	h := newProcessTeam(startHub(t, disk.w, "--open-registration", "--db", source))
	content := strings.Repeat("x", 1<<20)
	url := h.upload([]byte(content)).Get("url")

	for _, room := range []int{0, 1 << 20} {
		disk.leave(room)
		disk.wantFull(disk.w.Finish(disk.usher("hub", "backup", "--db", source, file)))
		if _, err := os.Stat(disk.seen + "/backup.db"); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("a failed backup left a file: %v", err)
		}
	}

	disk.leave(2 << 20) // room for the data once, but not for a journal of it as well
	if r := disk.w.Finish(disk.usher("hub", "backup", "--db", source, file)); r.Code != 0 {
		t.Fatal(r.Stderr)
	}
	disk.free()
	h.owner.URL = hubtest.Start(t, disk.usher("hub", "--listen", "127.0.0.1:0", "--db", file)).Client().URL
	if h.owner.Do("GET "+url, "").Body != content {
		t.Error("the backup's file differs")
	}
}
