package checkpoint_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/client"
)

func TestOnlyAChangeAddsACheckpoint(t *testing.T) {
	w := ordinary(t)
	w.Must("run", "--", "touch", "unrecorded")
	w.has(w.fails("diff"), "no checkpoints", "--checkpoint")
	for _, script := range []string{"true", "cat unrecorded", "seq 3 > a", "true"} {
		w.inside(script)
	}
	if l := w.list(); len(l.Checkpoints) != 2 || l.LastRun != "2" {
		t.Errorf("%+v", l)
	}
	w.has(w.Must("checkpoints"), "start of sh", "1 file changed, +3 -0: a")
	w.has(w.Must("clean"), "checkpoints", "home")
	w.has(w.Must("clean", "--checkpoints", "--json"), `"count": 2`)
	w.has(w.Must("clean", "--checkpoints", "."), "Removed the checkpoints", "!home")
	w.has(w.fails("diff"), "no checkpoints")
}

func TestADiffAppliesWithGit(t *testing.T) {
	w := ordinary(t)
	w.outside(`git init -q; seq 50 > text; printf 'no end' > 'with space'; printf '\0\1' > binary; echo x > gone; echo x > mode; echo x > kind; printf 'a\r\n' > dos
cp -a . ../copy`)
	w.inside(`sed -i 's/^2/two/' text; printf ' yet' >> 'with space'; seq 900 | gzip > binary; rm gone kind; chmod +x mode; ln -s text kind; printf 'b\r\n' >> dos
mkdir -p new/dir; : > new/dir/empty; echo é > "new/\"é"; printf '\033]0;x\007\n' > escape`)
	w.Write(w.Root+"/patch", w.Must("diff"))
	w.outside("cd ../copy; git apply ../patch")
	want, got := tree(w.Workspace), tree(w.Root+"/copy")
	maps.DeleteFunc(want, func(path, _ string) bool { return strings.HasPrefix(path, "/.git") })
	maps.DeleteFunc(got, func(path, _ string) bool { return strings.HasPrefix(path, "/.git") })
	w.same(want, got)
}

func TestOnATerminal(t *testing.T) {
	w := ordinary(t)
	w.Write("a", "old\n")
	w.Screen("run", "--checkpoint", "--", "sh", "-c", `printf 'new\033]0;x\007\n' > a`).Await("1 file changed, +1 -1; see usher diff", "exit 0")
	w.Vars = append(w.Vars, "PAGER=sed s/^/paged:/")
	screen := w.Screen("diff")
	screen.Await("paged:+new<U+001B>]0;x", "exit 0")
	w.has(screen.State(), "\x1b[32m+new")

	screen = w.Screen("undo")
	screen.Await("restore   a", "Undo?")
	w.Write("later", "mine")
	screen.Press("y", "Enter")
	screen.Await("nothing was undone", "exit 1")
	screen = w.Screen("undo", "--", "a")
	screen.Await("Undo?")
	screen.Press("y", "Enter")
	screen.Await("Back at checkpoint 1", "exit 0")
	w.has(w.Read("a")+w.Read("later"), "old\nmine")

	screen = w.Screen("run", "--checkpoint", "--", "sh", "-c", "echo again > a; echo ready; read line; cat a")
	screen.Await("ready")
	screen.Press("C-]")
	screen.Await("No request is waiting")
	screen.Press("/diff", "Enter")
	screen.Await("+again")
	screen.Press("/undo --yes", "Enter")
	screen.Await("Back at checkpoint")
	screen.Press("q")
	screen.Await("ready")
	screen.Press("Enter")
	screen.Await("old", "exit 0")
}

func TestThroughServe(t *testing.T) {
	w := ordinary(t)
	w.Write("a", "old")
	w.Write(".env", "SECRET")
	c := client.Start(t, w.Command("serve", "--checkpoint", "--hide", ".env"))
	c.Call("fs/write", client.Object{"path": "a", "content": "new"})
	c.Call("checkpoint/take", nil).Want(t, "result.checkpoints.1.changes.paths.0", "a")
	c.Call("checkpoint/diff", nil).Want(t, "result.files.0.status", "modified")
	c.Call("checkpoint/read", client.Object{"path": "a"}).Want(t, "result.content", "old")
	c.Call("checkpoint/read", client.Object{"path": ".env"}).Want(t, "error.message", "~is hidden")
	c.Call("checkpoint/undo", client.Object{"digest": "other"}).Want(t, "error.message", "~nothing was undone")
	digest := c.Call("checkpoint/plan", nil).Want(t, "result.actions.0.action", "restore").Get("result.digest")
	c.Call("checkpoint/undo", client.Object{"digest": digest}).Want(t, "result.before", "2")
	c.Call("fs/read", client.Object{"path": "a"}).Want(t, "result.content", "old")
}

func TestWhatIsSkippedIsNamed(t *testing.T) {
	w := ordinary(t)
	w.outside(`mkfifo fifo; truncate -s 1T sparse; mkdir locked node_modules target; touch node_modules/m target/source; chmod 0 locked; echo node_modules > .gitignore
mkdir -p $(seq -s/ 140)`)
	busy := w.Program("sh", "-c", "seq 200000 > growing; touch ../started; while :; do echo more >> growing; done")
	if err := busy.Start(); err != nil {
		t.Fatal(err)
	}
	kit.Eventually(t, "the writer", func() bool { return w.Exists(w.Root, "started") })
	w.inside("rm target/source node_modules/m")
	_ = busy.Process.Kill()
	_ = busy.Wait()
	w.has(w.Must("checkpoints"), "fifo (a FIFO", "sparse (a large sparse", "locked (not readable", "node_modules (ignored by git", "(nested too deeply")
	w.Must("undo", "--yes")
	if !w.Exists("target/source") || !w.Exists("sparse") || !w.Exists("fifo") {
		t.Error(w.outside("ls . target"))
	}
}

func TestChmodPutsNothingBeyondAnUndo(t *testing.T) {
	w := ordinary(t)
	w.outside("mkdir d; echo kept > d/f")
	before := tree(w.Workspace)
	w.inside("echo lost > d/f; touch d/new; chmod 0 d/f d")
	w.Must("undo", "--yes")
	w.same(before, tree(w.Workspace))
}

func TestASandboxCannotPushOutTheFirstCheckpoint(t *testing.T) {
	w := ordinary(t)
	w.Write(w.Home+"/.config/usher/settings.json", `{"checkpoints": {"maxSize": "16M"}}`)
	w.Write("a", "first")
	c := client.Start(t, w.Command("serve", "--checkpoint"))
	step := func(script string) {
		c.Call("command/run", client.Object{"argv": []string{"sh", "-c", script}}).Want(t, "result.exitCode", "0")
		c.Call("checkpoint/take", nil)
	}
	for range 12 {
		step("head -c 3M /dev/urandom > a")
	}
	for i := range 520 {
		c.Call("fs/write", client.Object{"path": "a", "content": fmt.Sprint(i)})
		c.Call("checkpoint/take", nil)
	}
	step("head -c 20M /dev/urandom > a")
	c.Await("method", "policy/alert").Want(t, "params.hint", "~checkpoints.maxSize")
	var kilobytes int
	if _, err := fmt.Sscan(w.outside("du -sk "+w.store()), &kilobytes); err != nil || kilobytes > 18<<10 || len(w.list().Checkpoints) > 500 {
		t.Errorf("the store takes %d KiB for %d checkpoints: %v", kilobytes, len(w.list().Checkpoints), err)
	}
	w.has(w.fails("clean", "--checkpoints", "."), "in use")
	w.has(w.Must("undo", "--yes"), "checkpoint 1")
	w.has(w.Read("a"), "first")
}

func TestAFullDiskIsReportedAndTheCommandRuns(t *testing.T) {
	w := ordinary(t)
	w.inside("head -c 2M /dev/urandom > large")
	const script = `mount -t tmpfs -o size=64k none "$1"; cat /dev/zero > "$1/filler" || true; exec "$2" run --checkpoint -- echo went on`
	r := w.Finish(w.Program("unshare", "-rm", "sh", "-ec", script, "sh", filepath.Dir(w.store()), kit.Binary(t)))
	w.has(r.Stdout+r.Stderr, "went on", "the disk is full")
}

func TestAKilledCheckpointLeavesTheEarlierOnesWhole(t *testing.T) {
	w := ordinary(t)
	w.Write("a", "first")
	w.inside("echo second > a")
	w.outside("mkdir d; seq 6000 | split -l1 -a3 - d/f")
	run, dirty := w.Command("run", "--checkpoint", "--", "sleep", "60"), w.store()+"/dirty"
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	for !w.Exists(dirty) && len(kit.Descendants(run.Process.Pid)) < 3 && kit.Alive(run.Process.Pid) {
		runtime.Gosched() // a sleep would miss the moment
	}
	_ = run.Process.Kill()
	_ = run.Wait()
	w.Must("undo", "1", "--yes")
	w.has(w.outside("ls; cat a"), "a\nfirst", "!d")
}

func TestADamagedStoreRestoresNoWrongContent(t *testing.T) {
	w := ordinary(t)
	w.Write("a", "ORIGINAL")
	w.inside("echo changed > a")
	w.outside("grep -rl ORIGINAL " + w.store() + "/objects | xargs sed -i s/ORIG/ORIX/")
	w.has(w.fails("undo", "--yes"), "damaged")
	w.has(w.outside("ls -A; cat a"), "a\nchanged", "!usher")
	w.Write(w.store()+"/index.json", `{"version": 2}`)
	w.has(w.fails("checkpoints"), "index.json", "version")
}

func TestAStoreOfVersionOneOpens(t *testing.T) {
	w := ordinary(t)
	w.inside("true")
	store := filepath.Join(filepath.Dir(w.store()), dirs.Key(w.Workspace))
	if out, err := exec.Command("cp", "-rT", "testdata/v1", store).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	index, _ := os.ReadFile("testdata/v1/index.json")
	w.Write(store+"/index.json", strings.ReplaceAll(string(index), "/srv/project", w.Workspace))
	w.Own(store)
	w.has(w.Must("diff", "1", "--to", "2"), "-one\n+two\n", "deleted file mode 120000")
	w.Must("undo", "1", "--yes")
	w.has(w.outside("cat dir/text; readlink link; stat -c %a dir/text"), "one\ndir/text\n750\n")
}
