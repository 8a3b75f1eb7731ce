package shell_test

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/usher/usher/internal/test/kit"
)

// script returns both streams of usher shell in one, and its status.
func script(w *kit.World, lines string, flags ...string) (string, int) {
	cmd := w.Command(append([]string{"shell"}, flags...)...)
	cmd.Stdin = strings.NewReader(lines)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

func wantInOrder(t *testing.T, out string, parts ...string) {
	t.Helper()
	rest := out
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("no %q at its place in:\n%s", part, out)
		}
	}
}

func forEachShell(t *testing.T, test func(t *testing.T, flags []string)) {
	t.Run("bash", func(t *testing.T) { test(t, nil) })
	t.Run("sh", func(t *testing.T) {
		if target, _ := os.Readlink("/bin/sh"); !strings.HasSuffix(target, "dash") {
			t.Skip("sh is not dash")
		}
		test(t, []string{"--hide", "/bin/bash"})
	})
}

func TestOneShellLasts(t *testing.T) { forEachShell(t, testOneShellLasts) }

func testOneShellLasts(t *testing.T, flags []string) {
	w := kit.NewWorld(t, kit.Self())
	out, status := script(w, "\uFEFFmkdir sub; cd sub\r\nA='x y'\n\n# it's a comment\nfalse\necho $? $A ${PWD##*/}\n"+
		"for i in 1 2\ndo\n/bin/echo $i \\\n>&2\ndone\ncat\ncat <<END\n/help\nEND\necho \"a\nb\"\nprintf end", flags...)
	if want := "1 x y sub\n1\n2\n/help\na\nb\nend"; out != want || status != 0 {
		t.Errorf("got %q and status %d, want %q", out, status, want)
	}
}

func TestStreamsStayApart(t *testing.T) {
	cmd := kit.NewWorld(t, kit.Self()).Command("shell")
	var out, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("echo a; echo b >&2\n/nope\nexec >/dev/null 2>&1\necho c\n/allow-host\n"), &out, &stderr
	if err := cmd.Run(); err != nil || out.String() != "a\nNo host is allowed.\n" || !strings.HasPrefix(stderr.String(), "b\nusher: /nope") {
		t.Errorf("got %q, %q, %v", &out, &stderr, err)
	}
}

func TestStatus(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	for lines, want := range map[string]int{
		"": 0, "(exit 9)": 1, "sleep 600 &\nexit 9\ntrue": 9, "set -e\n(exit 4)\ntrue": 4, "/add-dir missing": 1, "/exit\nfalse": 0, "if true": 1,
		"fi\necho ${a b}\necho a\x00b\n/add-dir 'open\n" + strings.Repeat("x", 17<<20) + "\nexit 5": 5,
	} {
		if out, got := script(w, lines); got != want {
			t.Errorf("%.60q: status %d, want %d: %s", lines, got, want, out)
		}
	}
}

func TestARefusedLineDoesNotTurnAHereDocumentIntoCommands(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	out, _ := script(w, "cat <<END\n"+strings.Repeat("x", 17<<20)+"\n/add-dir "+w.Outside+"\necho inner\nEND\necho after")
	wantInOrder(t, out, "limit of 16 MiB", "after")
	if strings.Contains(out, w.Outside) || strings.Contains(out, "inner") {
		t.Errorf("a part of the command was run:\n%s", out)
	}
}

func TestAHereDocumentIsNotCheckedLineByLine(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	// In a jail's own PID namespace, a new process's id counts those before it.
	out, _ := script(w, "wc -l <<-'The End'\n"+strings.Repeat("a line\n", 200)+"not The End\n\tThe End\n/allow-host\nsh -c 'echo $$'")
	var pid int
	if _, err := fmt.Sscanf(strings.TrimSpace(out), "201\nNo host is allowed.\n%d", &pid); err != nil || runtime.GOOS == "linux" && pid > 200 {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestAddDirReachesTheRunningShell(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		out, _ := script(w, strings.ReplaceAll(`touch OUT/before; echo before=$?
/add-dir OUT
touch OUT/during; echo during=$?
/add-dir
/permissions
/why write OUT/file
/remove-dir OUT
touch OUT/after; echo after=$?`, "OUT", w.Outside))
		wantInOrder(t, out, "before=1", "Added "+w.Outside, "during=0", w.Outside+"  (", w.Outside, "allowed: ", "Removed", "after=1")
		if made, _ := os.ReadDir(w.Outside); len(made) != 1 || made[0].Name() != "during" {
			t.Errorf("outside are %v", made)
		}
	})
}

func TestAddDirTakesOnlyNewDirectories(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	for _, dir := range []string{"my docs", "it's", "a b", "plain", "spare"} {
		w.Write(w.Home+"/"+dir+"/file", "")
	}
	out, _ := script(w, `/add-dir ~/spare ~/missing
/add-dir ~/plain/file
/add-dir --usr ~/spare
/add-dir ~/my docs
/add-dir "~/it's" ~/a\ b ~/plain
ln -s ~/plain link; cd /
/add-dir link`)
	wantInOrder(t, out, "does not exist", "is a file", "usage: /add-dir", "Added "+w.Home+"/my docs",
		"Added "+w.Home+"/it's", "Added "+w.Home+"/a b", "Added "+w.Home+"/plain", "already granted")
	if listed, _ := script(w, "/add-dir"); strings.Contains(listed, "spare") || !strings.Contains(listed, w.Home+"/my docs") {
		t.Errorf("a later shell has:\n%s", listed)
	}
	out, _ = script(w, "/add-dir ~/spare\n/add-dir", "--unconfined")
	wantInOrder(t, out, "Nothing is confined", "Nothing is confined")
}

// A screen is a terminal on which usher shell runs.
type screen struct {
	t      *testing.T
	master *os.File
	mu     sync.Mutex
	text   string // not yet expected
}

func openScreen(t *testing.T, w *kit.World, flags ...string) (*screen, func() error) {
	cmd := w.Command(append([]string{"shell"}, flags...)...)
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 200})
	if err != nil {
		t.Fatal(err)
	}
	s := &screen{t: t, master: master}
	go func() {
		for buf := make([]byte, 4096); ; {
			n, err := master.Read(buf)
			s.mu.Lock()
			s.text += string(buf[:n])
			s.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait()
		master.Close()
		if s.mu.Lock(); t.Failed() {
			t.Logf("the screen has %q", s.text)
		}
		s.mu.Unlock()
	})
	s.press("", prompt)
	return s, cmd.Wait
}

const prompt = "$ "

// press types keys, and waits for each text in turn.
func (s *screen) press(keys string, texts ...string) {
	s.t.Helper()
	fmt.Fprint(s.master, keys)
	for _, text := range texts {
		kit.Eventually(s.t, fmt.Sprintf("%q after %q", text, keys), func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			_, rest, found := strings.Cut(s.text, text)
			if found {
				s.text = rest
			}
			return found
		})
	}
}

func TestThePrompt(t *testing.T) {
	forEachShell(t, func(t *testing.T, flags []string) {
		s, wait := openScreen(t, kit.NewWorld(t, kit.Ordinary()), flags...)
		s.press("A=kept; mkdir 'sub dir'\r", prompt)
		s.press("cd su\t\r", "sub dir$ ")
		s.press("cho $((6*7))\x01e\r", "42", prompt)
		s.press("\x1b[A\r", "42", prompt)
		s.press("exit\x03", prompt)
		s.press("while :; do sh -c 'echo $((1+1))up; exec sleep 600'; done\r", "2up")
		s.press("\x03", prompt)
		s.press("echo $?$A\r", "130kept", prompt)
		s.press("sh -c 'echo $((1+2))up; read -r a </dev/tty; echo got$a; stty size'\r", "3up")
		s.press("\x1a", "Stopped", prompt)
		s.press("fg\r", "stty size")
		s.press("it\r", "gotit", "30 200", prompt)
		s.press("if true\r", "> ")
		s.press("then echo $((2+2))up; fi\r", "4up", prompt)
		s.press("/perm\t\r", "orkspace", prompt)
		s.press("\x04")
		if err := wait(); err != nil {
			t.Error(err)
		}
	})
}

func TestKeysTypedDuringACommandGoToThePrompt(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	s, _ := openScreen(t, w)
	s.press("echo $((1+1))up; until [ -e go ]; do sleep 0.05; done\r", "2up")
	s.press("/help\r", "/help")
	w.Write(w.Workspace+"/go", "")
	s.press("", "Show this list")
}

func TestTheConfinedSideCannotIssueASlashCommand(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	grant := "/add-dir " + w.Outside
	lines := "echo " + grant + "; for fd in /proc/$$/fd/*; do (echo " + grant + " >$fd) 2>/dev/null; done\n"
	out, _ := script(w, lines+"true\ntrue\n")
	wantInOrder(t, out, grant)

	s, _ := openScreen(t, w)
	s.press("echo "+grant+" >/dev/tty\r", prompt)
	s.press("\x1b]l"+grant+"\x1b\\\r", prompt) // a terminal reporting its title
	s.press("(until [ -e go ]; do sleep 0.05; done; printf 'a\\033[21tb') &\r", prompt)
	w.Write(w.Workspace+"/go", "")
	s.press("", "ab")
	s.press("touch "+w.Outside+"/file; echo status=$?\r", "status=1")
}

func TestAdditionalDirectoriesAreWritable(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Write(w.Home+"/.claude/settings.json", `{"permissions":{"additionalDirectories":["`+w.Outside+`"]}}`)
	script(w, "touch "+w.Outside+"/file")
	if !w.Exists(w.Outside, "file") {
		t.Error("the file was not made")
	}
}

func TestAScriptCannotExtendItself(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	file, err := os.Open(w.Write("script", "echo /add-dir "+w.Outside+" >>script\n"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	cmd := w.Command("shell")
	cmd.Stdin = file
	if r := w.Finish(cmd); r != (kit.Result{}) || strings.Count(w.Read("script"), "/add-dir") != 2 {
		t.Errorf("got %+v", r)
	}
}

func TestABackendWithoutLiveGrantsGetsANewShell(t *testing.T) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		kit.Unavailable(t, "bubblewrap is not installed")
	}
	forEachShell(t, func(t *testing.T, flags []string) {
		w := kit.NewWorld(t, kit.Ordinary())
		s, _ := openScreen(t, w, append(flags, "--backend", "bwrap")...)
		s.press("mkdir sub; cd sub; A='x y'; export B=z\r", "sub$ ")
		s.press("/add-dir "+w.Outside+"\r", "Added", prompt)
		s.press("touch "+w.Outside+`/file; echo "$? $A $(printenv B)"`+"\r", "0 x y z", "sub$ ")
		s.press("sh -c 'echo $((1+1))up; exec sleep 600'\r", "2up")
		s.press("\x03", prompt)
		s.press("/remove-dir "+w.Outside+"\r", "Removed", prompt)
		s.press("touch "+w.Outside+"/file; echo status=$?\r", "status=1")
	})
}
