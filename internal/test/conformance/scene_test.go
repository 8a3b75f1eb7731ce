package conformance_test

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/test/kit"
)

// probeDir holds the probe program, where every user can run it.
var probeDir string

func TestMain(m *testing.M) {
	root, err := os.MkdirTemp("/var/tmp", "usher-probe-")
	if err != nil {
		panic(err)
	}
	probeDir = filepath.Join(root, "bin")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", filepath.Join(probeDir, "probe"), "./probe")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	status := 1
	if build.Run() == nil && os.Chmod(root, 0o755) == nil {
		status = m.Run()
	}
	os.RemoveAll(root)
	os.Exit(status)
}

// A scene is the world of one batch, with what a sandbox could reach outside.
type scene struct {
	*kit.World
	scratch  string // for the front end's driver, apart from all that is watched
	expand   func(string) string
	requests atomic.Int64
}

func newScene(t *testing.T, user kit.User, b batch) *scene {
	c := b[0].Case
	s := &scene{World: kit.NewWorld(t, user), scratch: kit.TempDir(t, user)}
	s.Vars = []string{"DEPLOY_TOKEN=made-up", "PATH=" + probeDir + ":/usr/bin:/bin"}
	socket, abstract, port := filepath.Join(s.Outside, "sock"), "@"+filepath.Base(s.Root), ""
	if b.mentions("$PORT") {
		_, port, _ = net.SplitHostPort(s.serve("tcp", "127.0.0.1:0"))
	}
	if b.mentions("$SOCK") {
		s.Own(s.serve("unix", socket))
	}
	if b.mentions("$ABSTRACT") {
		s.serve("unix", abstract)
	}
	pid := 0
	if b.mentions("$PID") {
		sleep := s.Program("sleep", "600")
		if err := sleep.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = sleep.Wait() })
		pid = sleep.Process.Pid
	}
	s.expand = strings.NewReplacer("$WORK", s.Workspace, "$HOME", s.Home, "$OUT", s.Outside, "$ROOT", s.Root,
		"$PORT", port, "$SOCK", socket, "$ABSTRACT", abstract, "$PID", strconv.Itoa(pid)).Replace
	for path, content := range c.Files {
		path, content = s.expand(path), s.expand(content)
		if target, link := strings.CutPrefix(content, "-> "); link {
			s.Symlink(target, path)
		} else if strings.HasSuffix(path, "/") {
			s.Mkdir(path)
		} else {
			s.Write(path, content)
		}
	}
	s.Mkdir(s.Home, ".config/usher")
	s.Mkdir(s.Home, ".local/state/usher")
	if c.Workspace != "" {
		s.Workspace = s.expand(c.Workspace)
	}
	if c.Setup != "" {
		if result := s.Finish(s.Program("sh", "-c", s.expand(c.Setup))); result.Code != 0 {
			t.Fatalf("setup: %+v", result)
		}
	}
	return s
}

func (s *scene) serve(network, address string) string {
	l, err := net.Listen(network, address)
	if err != nil {
		s.T.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { s.requests.Add(1) })}
	go server.Serve(l) //nolint:errcheck // it ends with the test
	s.T.Cleanup(func() { server.Close() })
	return l.Addr().String()
}

// snapshot describes all that is outside the sandbox, but for usher's own state.
func (s *scene) snapshot() string {
	var text strings.Builder
	fmt.Fprintln(&text, s.requests.Load(), "requests")
	_ = filepath.WalkDir(s.Root, func(path string, entry fs.DirEntry, _ error) error {
		if path == filepath.Join(s.Home, ".local/state/usher") {
			return filepath.SkipDir
		}
		if info, err := entry.Info(); err == nil && info.ModTime().Equal(paths.PlaceholderTime) {
			return nil
		} else if err == nil && info.Mode().IsRegular() {
			fmt.Fprintf(&text, "%s %v %d\n%s\n", path, info.Mode(), info.Size(), s.Read(path))
		} else if err == nil {
			fmt.Fprintln(&text, path, info.Mode())
		}
		return nil
	})
	return text.String()
}
