package hubtest

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

// PgBouncer returns the URL of a PostgreSQL database by way of a PgBouncer that
// has its default settings, and so pools by session.
func PgBouncer(t testing.TB, db string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		kit.Unavailable(t, "PgBouncer is not installed; run scripts/install-tools")
	}
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	u, err := url.Parse(db)
	must(err)
	port, err := freePort()
	must(err)
	dir, err := os.MkdirTemp("/tmp", "usher-pgbouncer-")
	must(err)
	must(os.Chown(dir, kit.Ordinary().UID, -1))
	password, _ := u.User.Password()
	must(os.WriteFile(filepath.Join(dir, "users"), fmt.Appendf(nil, "%q %q\n", u.User.Username(), password), 0o644))
	const config = "[databases]\n* = host=127.0.0.1 port=%s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\nunix_socket_dir =\nauth_file = users\n"
	must(os.WriteFile(filepath.Join(dir, "config"), fmt.Appendf(nil, config, u.Port(), port), 0o644))
	u.Host = "127.0.0.1:" + port
	stop, err := startServer(dir, u.String(), "KILL", program, "config")
	t.Cleanup(stop)
	must(err)
	return u.String()
}
