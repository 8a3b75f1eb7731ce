// Package kit runs the real usher binary in a world of its own, as root
// and as an ordinary user.
package kit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// Patience bounds a wait for something that should come at once. While tests are
// expected to fail, USHER_TEST_PATIENCE can shorten it.
var Patience = func() time.Duration {
	chosen, _ := time.ParseDuration(os.Getenv("USHER_TEST_PATIENCE"))
	return cmp.Or(chosen, time.Minute)
}()

// Unavailable skips a test that needs something this machine lacks. In CI,
// where everything is installed, it fails the test.
func Unavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("cannot run in CI: %s", reason)
	}
	t.Skip(reason)
}

// Eventually waits for a condition, and fails the test if it does not come.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for: %s", what)
		}
	}
}

// Binary returns the path of usher, built from this tree, where any user can
// run it. USHER_TEST_BINARY saves each package the build.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := Build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// ModuleRoot returns the directory that holds go.mod.
func ModuleRoot() string {
	dir := startDir
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// startDir is the tested package's directory, before any test leaves it.
var startDir, _ = os.Getwd()

// outsideEnv is taken early, as a test may replace the variables that go needs.
var outsideEnv = os.Environ()

// Build is Binary for a TestMain.
var Build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("USHER_TEST_BINARY"); path != "" {
		return path, nil
	}
	return buildProgram("./cmd/usher")
})

var buildRestrict = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("USHER_TEST_RESTRICT"); path != "" {
		return path, nil
	}
	return buildProgram("./internal/test/kit/restrict")
})

// Restrict returns the path of the program that imitates a Machine.
func Restrict(t testing.TB) string {
	t.Helper()
	path, err := buildRestrict()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func buildProgram(pkg string) (string, error) {
	// One place for each checkout, so that go can skip an unchanged link.
	sum := sha256.Sum256([]byte(ModuleRoot()))
	dir := filepath.Join(scratch, fmt.Sprintf("usher-test-%d-%x", os.Geteuid(), sum[:6]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	cmd := exec.Command("go", "build", "-o", filepath.Join(dir, filepath.Base(pkg)), pkg)
	cmd.Dir, cmd.Env = ModuleRoot(), append(outsideEnv, "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return filepath.Join(dir, filepath.Base(pkg)), nil
}
