package jail_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func asEachUser(t *testing.T, test func(*testing.T, *kit.World)) {
	t.Parallel()
	kit.ForEachUser(t, func(t *testing.T, user kit.User) { test(t, kit.NewWorld(t, user)) })
}

// usage is what a native jail holds.
type usage struct{ mounts, descriptors int }

func measure(w *kit.World, sh *kit.Shell) (u usage) {
	supervisor := fmt.Sprint("/proc/", kit.Descendants(sh.Cmd.Process.Pid)[0])
	u.mounts = strings.Count(w.Read(supervisor, "mountinfo"), "\n")
	threads, _ := os.ReadDir(supervisor + "/task")
	for _, thread := range threads { // one has a table of its own
		open, _ := os.ReadDir(supervisor + "/task/" + thread.Name() + "/fd")
		u.descriptors = max(u.descriptors, len(open))
	}
	return u
}

func TestGrantsAndRevokesLeaveNothingBehind(t *testing.T) {
	for name, setUp := range map[string]func(w *kit.World) (flags []string, dir func(int) string){
		"one directory": func(w *kit.World) ([]string, func(int) string) {
			return nil, func(int) string { return w.Outside }
		},
		"a new one each time": func(w *kit.World) ([]string, func(int) string) {
			return nil, func(i int) string { return w.Mkdir(w.Outside, fmt.Sprint(i)) }
		},
		"in the home": func(w *kit.World) ([]string, func(int) string) {
			return nil, func(i int) string { return w.Mkdir(w.Home, fmt.Sprint(i)) }
		},
		"in a readable tree": func(w *kit.World) ([]string, func(int) string) {
			return []string{"--allow-read", w.Outside}, func(int) string { return w.Mkdir(w.Outside, "keys") }
		},
		"around the workspace": func(w *kit.World) ([]string, func(int) string) {
			w.Workspace = w.Mkdir(w.Outside, "app")
			return nil, func(int) string { return w.Outside }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := kit.NewWorld(t, kit.Ordinary())
			for i := range 70 {
				w.Write(fmt.Sprintf("%s/keys/a/%d.pem", w.Outside, i), "x")
			}
			flags, dir := setUp(w)
			sh := w.Shell(append(flags, "--hide", w.Outside+"/keys/a/*.pem")...)
			var early, late usage
			for i := range 8 {
				w.Must("add-dir", "--no-save", dir(i))
				sh.Must("touch here " + dir(i) + "/f")
				w.Must("remove-dir", "--no-save", dir(i))
				sh.MustNot("touch " + dir(i) + "/f")
				if late = measure(w, sh); i == 3 {
					early = late
				}
			}
			if late.mounts > early.mounts || late.descriptors > early.descriptors {
				t.Errorf("after 4 cycles %+v, and after 8 %+v", early, late)
			}
		})
	}
}

// heap returns the kilobytes of its own that a process has in memory.
func heap(w *kit.World, pid int) (kB int) {
	_, rest, _ := strings.Cut(w.Read(fmt.Sprint("/proc/", pid, "/status")), "RssAnon:")
	if _, err := fmt.Sscan(rest, &kB); err != nil {
		w.T.Fatal(err)
	}
	return kB
}

func TestAThousandGrantsAndRevokesCostNoMoreThanTheFirstFew(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	sh := w.Shell()
	cycle := func(times int) (usage, int) {
		for range times {
			w.Must("add-dir", "--no-save", w.Outside)
			w.Must("remove-dir", "--no-save", w.Outside)
		}
		pid := sh.Cmd.Process.Pid
		return measure(w, sh), heap(w, pid) + heap(w, kit.Descendants(pid)[0])
	}
	early, before := cycle(200)
	late, after := cycle(800)
	t.Logf("after 200 cycles %+v and %d kB, and after 1,000 %+v and %d kB", early, before, late, after)
	if late.mounts > early.mounts || late.descriptors > early.descriptors || after > before*3/2 { // the collector's slack
		t.Error("something grows")
	}
	sh.MustNot("touch " + w.Outside + "/f")
}

func TestADiscardedTreeKeepsItsCoversAndStaysReadOnly(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Write(w.Outside+"/a/plain", "x")
		w.Write(w.Outside+"/vault/key", "x")
		sh := w.Shell("--add-dir", w.Outside, "--hide", w.Write(w.Outside+"/a/secret", "x"), "--hide", w.Outside+"/vault")
		sh.Must("cd " + w.Outside + " && exec 5> held")
		w.Must("remove-dir", w.Outside)
		for i := range 3 {
			w.Must("add-dir", "--no-save", w.Mkdir(w.Root, fmt.Sprint(i)))
			sh.Must("cat a/plain; exec 5>&-")
			// Some kernels put a file like /dev/null in the place of a detached cover.
			sh.MustNot("echo y > a/secret; grep . a/secret || cat vault/key || ls -A .. | grep -x work")
		}
		if got := w.Read(w.Outside, "a/secret"); got != "x" {
			t.Errorf("the hidden file holds %q", got)
		}
		sh.MustNot("touch new")
		if table := sh.Must("cat /proc/self/mountinfo"); strings.Contains(table, w.Outside) {
			t.Errorf("it is still mounted:\n%s", table)
		}
	})
}

func TestWithoutTheGateRenamingAMountPointsParentEscapesNoRevoke(t *testing.T) {
	asEachUser(t, func(_ *testing.T, w *kit.World) {
		w.Machine = kit.NoLandlock
		dir := w.Mkdir(w.Home, "a/b")
		sh := w.Shell("--add-dir", dir)
		sh.Must("mv ~/a ~/moved && cd ~/moved/b && touch before")
		w.Must("remove-dir", dir)
		sh.MustNot("touch after")
		sh.MustNot("cat ~/moved/b/before")
	})
}

// inNamespace runs a script as root of new user and mount namespaces, with
// usher as $0.
func inNamespace(w *kit.World, script string) kit.Result {
	return w.Finish(w.Program("unshare", "-Urm", "sh", "-ec", script, kit.Binary(w.T)))
}

// withSandbox starts a script with a sandbox named box that ends with it.
const withSandbox = `mkfifo ../in ../out; "$0" run --name box $FLAGS -- sh -c 'echo; cat' <../in >../out &
exec 8>../in 9<../out; read _ <&9; trap 'exec 8>&-; wait' EXIT
`

func TestALiveGrantThatTheKernelMadeReadOnlyIsRefused(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	result := inNamespace(w, "mount -t tmpfs -o ro none ../outside\n"+withSandbox+`"$0" add-dir --no-save ../outside`)
	if result.Code == 0 || !strings.Contains(result.Stderr, "read-only file system") {
		t.Errorf("%+v", result)
	}
}

func TestARevokeNeedsNoRoomInThePrivateHome(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	w.Workspace = w.Mkdir(w.Home, "code/app")
	state := w.Mkdir(w.Root, "state")
	w.Vars = []string{"XDG_STATE_HOME=" + state, "FLAGS=--add-dir " + w.Home}
	result := inNamespace(w, "mount -t tmpfs -o nr_inodes=64,mode=700 none "+state+"\n"+withSandbox+`
		"$0" exec box -- touch ~/before
		i=0; while touch $XDG_STATE_HOME/$i 2>/dev/null; do i=$((i+1)); done
		"$0" remove-dir --no-save ~ || true
		"$0" exec box -- sh -c 'touch ~/after; touch still'`)
	if !w.Exists(w.Home, "before") || w.Exists(w.Home, "after") || !w.Exists("still") {
		t.Errorf("%+v", result)
	}
}

func TestAProcWithOtherAccessTimesIsNoObstacle(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can remount /proc")
	}
	asEachUser(t, func(t *testing.T, w *kit.World) {
		const script = `mount -o remount,bind,$1 /proc && exec setpriv --reuid $2 --regid $2 --clear-groups "$0" run --backend $3 -- sh -ec '
			test $$ -lt 99; test ! -e /proc/'$$'; test ! -w /proc/sys/kernel/shmmax; test ! -r /proc/keys
			test -z "$(ls /dev/.usher/stage 2>/dev/null)"; grep -q "CapEff:.0*$" /proc/self/status; echo ok >/dev/null </dev/ptmx'`
		for _, options := range []string{"noatime", "strictatime", "nodiratime"} {
			for _, backend := range []string{"native", "bwrap"} {
				cmd := w.Program("unshare", "-m", "sh", "-c", script, kit.Binary(t), options, fmt.Sprint(w.User.UID), backend)
				cmd.SysProcAttr = nil
				if result := w.Finish(cmd); result.Code != 0 {
					t.Errorf("%s on %s: %+v", options, backend, result)
				}
			}
		}
	})
}

func TestAMovedMountPointShedsNoProtection(t *testing.T) {
	asEachUser(t, func(_ *testing.T, w *kit.World) {
		sh := w.Shell("--add-dir", w.Mkdir(w.Home, "a/b"))
		sh.MustNot("mv ~/a ~/moved")
		sh.Must("cd ~/a/b && touch plain")
		w.Must("run", "--", "mv", w.Home+"/a", w.Home+"/moved") // it shares the private home, and lacks the grant
		sh.MustNot("mkdir .usher || mkdir ~/moved/b/.usher")
	})
}
