// Package hubtest gives tests a hub, either database, and a client that speaks
// plain JSON.
package hubtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/test/kit"
)

// EachDatabase runs a test on an empty database of each kind.
func EachDatabase(t *testing.T, test func(t *testing.T, db string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// SQLite returns the path of a database that does not exist yet.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "hub.db") }

// Postgres returns the URL of an empty database, in a cluster on loopback that
// the test process starts for itself. Such a package's TestMain must call Main.
func Postgres(t testing.TB) string {
	t.Helper()
	server, err := cluster()
	if errors.Is(err, exec.ErrNotFound) {
		kit.Unavailable(t, "PostgreSQL is not installed; run scripts/install-tools")
	} else if err != nil {
		t.Fatal(err)
	}
	name := "hub_" + store.NewID()
	if err := Exec(server+"postgres", "CREATE DATABASE "+name); err != nil {
		t.Fatal(err)
	}
	return server + name
}

// Exec runs a statement on a PostgreSQL database.
func Exec(url, statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// Main runs the tests, and then removes the cluster if they started one.
func Main(m *testing.M) {
	defer func() { stopCluster() }()
	m.Run()
}

var stopCluster = func() {}

var cluster = sync.OnceValues(func() (url string, err error) {
	initdb, err := exec.LookPath("initdb")
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		initdb, err = debian[len(debian)-1], nil
	}
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("/tmp", "usher-postgres-") // TMPDIR may be closed to the cluster's user
	if err != nil {
		return "", err
	}
	stopCluster = func() { kit.RemoveAll(dir) }
	password := store.NewID()
	port, err := freePort()
	if err = errors.Join(err, os.Chown(dir, kit.Ordinary().UID, -1), os.WriteFile(filepath.Join(dir, "password"), []byte(password), 0o644)); err != nil {
		return "", err
	}
	if out, err := asOrdinary(dir, initdb, "-D", "data", "-U", "hub", "-A", "password", "--pwfile", "password", "-E", "UTF8", "--no-sync").CombinedOutput(); err != nil {
		return "", fmt.Errorf("initdb: %w\n%s", err, out)
	}
	url = "postgres://hub:" + password + "@127.0.0.1:" + port + "/"
	stopCluster, err = startServer(dir, url+"postgres", "QUIT", filepath.Join(filepath.Dir(initdb), "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F")
	return url, err
})

// asOrdinary returns a command that is not root's, as the servers refuse to be.
func asOrdinary(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "LC_ALL=C"}
	if user := kit.Ordinary(); os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(user.UID), Gid: uint32(user.GID)}}
	}
	return cmd
}

// startServer runs a command in dir, and waits until url answers. Even after
// an error, call stop, which also removes dir.
func startServer(dir, url, stopSignal string, command ...string) (stop func(), err error) {
	// The shell stops the server when its input ends, even if the tests are killed.
	server := asOrdinary(dir, "sh", append([]string{"-c", `"$@" 2>log & read _; kill -"$0" $!; wait`, stopSignal}, command...)...)
	input, err := server.StdinPipe()
	if err = errors.Join(err, server.Start()); err != nil {
		return func() { kit.RemoveAll(dir) }, err
	}
	stop = func() {
		_, _ = input.Close(), server.Wait() // it is being thrown away
		kit.RemoveAll(dir)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := Exec(url, "SELECT 1"); err == nil {
			return stop, nil
		} else if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(dir, "log"))
			return stop, fmt.Errorf("%s did not start: %w\n%s", command[0], err, log)
		}
	}
}

func freePort() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(l.Addr().String())
	return port, errors.Join(err, l.Close())
}
