package panel_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/usher/usher/internal/test/kit"
)

const choices = "o once   a always   d deny"

func newWorld(t *testing.T) *kit.World {
	t.Parallel()
	return kit.NewWorld(t, kit.Ordinary())
}

func awaitRequest(w *kit.World) {
	kit.Eventually(w.T, "a request", func() bool { return strings.Contains(w.Must("requests", "--json"), `"id"`) })
}

func TestTheScreenComesBackWhole(t *testing.T) {
	const drawing = `\033[?25l\033[?1002h\033[?1h\033[2;20r\033[5;7H\033[1;31mred\033[0m \033[44mblue`
	for name, start := range map[string]string{"main": "", "alternate": `\033[?1049h`} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s := w.Screen("run", "--", "sh", "-c", `stty raw -echo; printf 'under`+start+drawing+`'
				usher add-dir "$0" --reason "$(printf 'to \033[2Jwrite')" >/dev/null 2>&1 && touch "$0/made"; head -c 1 >key; printf ' more'; cat`, w.Outside)
			s.Await("blue")
			awaitRequest(w)
			before := s.State()
			s.Press("C-]")
			s.Await("> write in "+w.Outside, `the sandbox says: "to \x1b[2Jwrite"`, choices)
			s.Press("o")
			kit.Eventually(t, "the write", func() bool { return w.Exists(w.Outside, "made") })
			kit.Eventually(t, "the screen as it was:\n"+before, func() bool { return s.State() == before })
			s.Press("x")
			s.Await("blue more")
			if got := s.State(); w.Read("key") != "x" || !strings.Contains(got, "\x1b[44mblue more") {
				t.Errorf("the program read %q, and shows %q", w.Read("key"), got)
			}
			if saved := w.Must("explain", "--no-import"); strings.Contains(saved, w.Outside) {
				t.Errorf("once was saved:\n%s", saved)
			}
		})
	}
}

func TestAProgramRedrawsAfterAResizeUnderThePanel(t *testing.T) {
	w := newWorld(t)
	s := w.Screen("run", "--", "bash", "-c", `draw() { printf '\033[H\033[2Jsize %s' "$(stty size)"; }; trap draw WINCH
		printf '\033[?1049h'; draw; while sleep 0.05; do :; done`)
	s.Await("size 30 100")
	s.Press("C-]")
	s.Await("No request is waiting")
	s.Tmux("resize-window", "-x", "40", "-y", "12")
	s.Await("\ngrants a directory, and /help")
	s.Press("Escape")
	s.Await("size 12 40")
}

func TestSlashCommandsCompletePathsAndOfferAServersPort(t *testing.T) {
	w := newWorld(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := fmt.Sprint(free.Addr().(*net.TCPAddr).Port)
	free.Close()
	w.Write(w.Mkdir(w.Outside, "my notes")+"/file", "from outside")
	s := w.Screen("run", "--", "sh", "-c", `exec /usr/bin/python3 -u -m http.server -b 127.0.0.1 -d / `+port)
	s.Await("Serving HTTP")
	s.Press("C-]")
	s.Await("> publish port " + port)
	s.Press("o")
	s.Await("In force now")
	s.Press("/add", "Tab", "--read-only ../outs", "Tab", "Tab")
	s.Await(`/add-dir --read-only ../outside/my\ notes/`)
	s.Press("Enter")
	s.Await(w.Outside + "/my notes")
	s.Press("q")
	s.Await("Serving HTTP")
	reply, err := http.Get("http://127.0.0.1:" + port + w.Outside + "/my%20notes/file")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if body, _ := io.ReadAll(reply.Body); string(body) != "from outside" {
		t.Errorf("got %q", body)
	}
}

func TestAnApprovalLetsAWaitingConnectionThroughAndTheRestIsSummedUp(t *testing.T) {
	w := newWorld(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "the reply") }))
	defer server.Close()
	address := strings.TrimPrefix(server.URL, "http://")
	s := w.Screen("run", "--", "sh", "-c", `curl -s --noproxy '' $0; curl -s http://denied.invalid >/dev/null; usher add-dir --wait 0 $1 2>/dev/null; true`, server.URL, w.Outside)
	s.Await("usher: the sandbox asks to connect to " + address + "; press Ctrl-] to answer")
	s.Press("C-]")
	s.Await(choices)
	s.Press("a")
	s.Await("the reply", "connect to denied.invalid:80")
	s.Press("C-]")
	s.Await(choices)
	s.Press("d")
	s.Await("exit 0", "run: usher allow-host denied.invalid:80", "run: usher add-dir "+w.Outside)
	if saved := w.Must("allow-host"); !strings.Contains(saved, address) || strings.Contains(s.Text(), "allow-host "+address) {
		t.Errorf("the saved hosts are %q", saved)
	}
}

func TestTheKeyCanBeChangedPassedOnAndPasted(t *testing.T) {
	w := newWorld(t)
	w.Write(w.Home+"/.config/usher/settings.json", `{"panelKey": "ctrl-g"}`)
	s := w.Screen("run", "--", "sh", "-c", `stty raw -echo; printf '\033[?2004hready '; cat -v`)
	s.Await("ready")
	s.Tmux("set-buffer", "a\ab")
	s.Tmux("paste-buffer", "-p")
	s.Press("C-]", "C-g", "C-g")
	s.Await("ready ^[[200~a^Gb^[[201~^]^G")
	s.Press("C-g")
	s.Await("No request is waiting")
}

func TestThePanelOpensOverACommandInTheShell(t *testing.T) {
	w := newWorld(t)
	s := w.Screen("shell")
	s.Await("$ ")
	s.Press("usher add-dir ../outside && touch ../outside/made; echo status $?", "Enter")
	s.Await("press Ctrl-] to answer")
	s.Press("C-]")
	s.Await(choices)
	s.Press("o")
	s.Await("status 0")
	s.Press("usher allow-host --wait 0 a.invalid; echo status $?", "Enter")
	s.Await("status 1")
	s.Press("/deny 2", "Enter", "/approve 2", "Enter")
	s.Await("Denied: connect to a.invalid", `no request "2" is waiting`)
}

// The test plays a terminal that a program has made to say the worst, and that
// a slow line delivers a byte at a time.
func TestNothingThatTheProgramCausesCanApprove(t *testing.T) {
	w := newWorld(t)
	cmd := w.Command("run", "--", "sh", "-c", `printf '\035o' >/dev/tty; usher approve 1; usher add-dir "$0" && echo granted$((1+1))`, w.Outside)
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	var shown kit.Transcript
	go io.Copy(&shown, master) //nolint:errcheck // it ends with usher
	shown.Await(t, "does not work inside a sandbox")
	awaitRequest(w)

	fmt.Fprint(master, "\x1d")
	var fence string
	for range 4 {
		at := regexp.MustCompile(`(\d+;\d+)H$`).FindStringSubmatch(shown.Await(t, "\x1b[6n"))
		fence += "\x1b[" + at[1] + "R"
	}
	for _, b := range []byte("\x1b[1;1R\x1b[?62co/approve 1\r" + fence) {
		fmt.Fprintf(master, "%c", b)
	}
	shown.Await(t, choices)
	fmt.Fprint(master, "\x1b]lo\r/approve 1\r\x1b\\\x1b[200~o\x1b[201~/requests\r")
	shown.Await(t, "1  write in "+w.Outside)

	fmt.Fprint(master, "o")
	shown.Await(t, "granted2")
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}
